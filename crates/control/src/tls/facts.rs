use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, pem::PemObject};

/// What Stadion needs to read from a certificate.
pub struct Facts {
    pub common_name: String,
    pub serial: String,
    pub expires: Timestamp,
}

impl Facts {
    /// Of the first certificate in the text.
    pub fn of_pem(pem: &str) -> Option<Self> {
        Self::of_der(&CertificateDer::from_pem_slice(pem.as_bytes()).ok()?)
    }

    pub fn of_der(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let common_name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
        Some(Self {
            common_name: common_name.unwrap_or_default().into(),
            serial: certificate.raw_serial_as_string(),
            expires: Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
        })
    }
}
