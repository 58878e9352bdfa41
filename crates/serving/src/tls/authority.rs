//! Issues certificates.

use jiff::{Timestamp, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, DnType,
    ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth},
    IsCa, Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};

use super::{certificate_info::CertificateInfo, error::TlsError};

const LEAF_YEARS: i32 = 10;
/// An authority must outlast several renewals of the certificates that it signs.
const AUTHORITY_YEARS: i32 = 5 * LEAF_YEARS;
/// The common name of a certificate that is identified by its hosts.
const SERVER_COMMON_NAME: &str = "stadion";

/// A certificate and its private key.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Identity {
    /// The certificate, or a chain that begins with it, as PEM.
    pub certificate: String,
    /// The private key, as PEM.
    pub key: String,
}

/// A self-signed certificate authority.
pub struct CertificateAuthority {
    identity: Identity,
    issuer: Issuer<'static, KeyPair>,
    /// The authority key identifier in every certificate that this issues.
    key_id: Vec<u8>,
}

impl CertificateAuthority {
    /// Creates an authority with a new key, and `name` as its common name.
    pub fn new(name: &str) -> Result<Self, TlsError> {
        let key = generate_key()?;
        let certificate = authority_params(name)?.self_signed(&key)?;
        let identity = Identity {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        };
        Self::load(name, identity)
    }

    /// Restores an authority from its [identity](Self::identity). `name` must be the one that it
    /// was created with.
    pub fn load(name: &str, identity: Identity) -> Result<Self, TlsError> {
        let params = authority_params(name)?;
        let key = KeyPair::from_pem(&identity.key)?;
        let key_id = params.key_identifier(&key);
        Ok(Self {
            issuer: Issuer::new(params, key),
            identity,
            key_id,
        })
    }

    /// Returns the authority's own certificate and key.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether `certificate` names this authority's key as its signer. The signature is not
    /// checked, so this is for Stadion's own certificates and not for a peer's.
    pub(crate) fn has_issued(&self, certificate: &CertificateInfo) -> bool {
        certificate.authority_key_id.as_ref() == Some(&self.key_id)
    }

    /// Issues a server certificate for `hosts`, which are DNS names and IP addresses.
    pub fn issue_server(&self, hosts: &[String]) -> Result<Identity, TlsError> {
        self.issue(SERVER_COMMON_NAME, hosts, &[ServerAuth])
    }

    /// Issues a certificate for processes that both serve and call each other.
    pub fn issue_peer(&self, hosts: &[String]) -> Result<Identity, TlsError> {
        self.issue(SERVER_COMMON_NAME, hosts, &[ServerAuth, ClientAuth])
    }

    /// Issues a client certificate with `name` as its common name.
    pub fn issue_client(&self, name: &str) -> Result<Identity, TlsError> {
        self.issue(name, &[], &[ClientAuth])
    }

    fn issue(
        &self,
        common_name: &str,
        hosts: &[String],
        purposes: &[ExtendedKeyUsagePurpose],
    ) -> Result<Identity, TlsError> {
        let mut params = base_params(common_name, hosts, LEAF_YEARS)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = purposes.into();
        params.use_authority_key_identifier_extension = true;

        let key = generate_key()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        Ok(Identity {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// rcgen's default is P-384, with which a handshake takes several times as much CPU.
fn generate_key() -> Result<KeyPair, TlsError> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

fn authority_params(name: &str) -> Result<CertificateParams, TlsError> {
    let mut params = base_params(name, &[], AUTHORITY_YEARS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![
        KeyUsagePurpose::KeyCertSign,
        KeyUsagePurpose::DigitalSignature,
    ];
    Ok(params)
}

/// Describes a certificate that is valid from the first day of last year, to the last day of the
/// year that is `years` from this one.
fn base_params(
    common_name: &str,
    hosts: &[String],
    years: i32,
) -> Result<CertificateParams, TlsError> {
    let this_year = i32::from(Timestamp::now().to_zoned(TimeZone::UTC).year());

    let mut params = CertificateParams::new(hosts)?;
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.not_before = rcgen::date_time_ymd(this_year - 1, 1, 1);
    params.not_after = rcgen::date_time_ymd(this_year + years, 12, 31);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    use stadion_runtime::pki::KeyType;

    use super::*;

    fn key_type(identity: &Identity) -> Option<KeyType> {
        let der = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
        KeyType::of_certificate(&der)
    }

    #[test]
    fn new_keys_are_p_256() {
        let authority = CertificateAuthority::new("test").unwrap();
        assert_eq!(key_type(authority.identity()), Some(KeyType::Ecdsa(256)));
    }

    #[test]
    fn a_stored_authority_with_a_p_384_key_still_issues() {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let certificate = authority_params("test").unwrap().self_signed(&key).unwrap();
        let stored = Identity {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        };

        let authority = CertificateAuthority::load("test", stored).unwrap();
        let client = authority.issue_client("matchmaker").unwrap();

        assert_eq!(key_type(&client), Some(KeyType::Ecdsa(256)));
    }
}
