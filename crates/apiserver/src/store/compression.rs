//! Keeps the JSON of servers and Pods small in memory.
//!
//! The servers of one set differ only in their names, ports and times, and so do their Pods. So one
//! of them is kept as it is, and serves as the LZ4 dictionary of the others. That leaves about an
//! eighth of their size. The data file and all readers get plain JSON.

use std::collections::BTreeMap;

use bytes::Bytes;
use lz4_flex::block;
use stadion_api::{kinds::Kind, meta::ObjectKey};

/// An object that does not shrink by this factor becomes the dictionary of those after it.
const MIN_RATIO: usize = 4;
/// Larger objects stay plain, because a dictionary is kept for as long as any object uses it.
const MAX_COMPRESSED_JSON_BYTES: usize = 32 << 10;
/// Above this many groups, all are forgotten, so that those of deleted sets do not pile up.
const MAX_GROUPS: usize = 1024;

/// The JSON of one version of one object.
#[derive(Debug)]
pub(super) enum StoredJson {
    Plain(Bytes),
    Compressed {
        dictionary: Bytes,
        block: Box<[u8]>,
        plain_len: usize,
    },
}

impl StoredJson {
    pub fn plain(json: &[u8]) -> Self {
        Self::Plain(Bytes::copy_from_slice(json))
    }

    /// The length of the plain JSON.
    pub fn len(&self) -> usize {
        match self {
            Self::Plain(json) => json.len(),
            Self::Compressed { plain_len, .. } => *plain_len,
        }
    }

    pub fn to_bytes(&self) -> Bytes {
        match self {
            Self::Plain(json) => json.clone(),
            Self::Compressed {
                dictionary,
                block,
                plain_len,
            } => block::decompress_with_dict(block, *plain_len, dictionary)
                .expect("it was compressed with this dictionary")
                .into(),
        }
    }
}

/// The current dictionary of each group of similar objects.
#[derive(Default)]
pub(super) struct Compressor {
    /// A group is the objects of one kind whose keys are equal up to the last dash.
    dictionaries: BTreeMap<(&'static str, ObjectKey), Bytes>,
}

impl Compressor {
    pub fn compress(&mut self, kind: Kind, key: &ObjectKey, json: &[u8]) -> StoredJson {
        let comes_in_numbers = matches!(kind, Kind::GameServer | Kind::Pod);
        if !comes_in_numbers || json.len() > MAX_COMPRESSED_JSON_BYTES {
            return StoredJson::plain(json);
        }

        let (name_prefix, _) = key.name().rsplit_once('-').unwrap_or_default();
        let group = (kind.name(), ObjectKey::new(key.namespace(), name_prefix));
        if let Some(dictionary) = self.dictionaries.get(&group) {
            let block = block::compress_with_dict(json, dictionary);
            if block.len() * MIN_RATIO <= json.len() {
                return StoredJson::Compressed {
                    dictionary: dictionary.clone(),
                    block: block.as_slice().into(),
                    plain_len: json.len(),
                };
            }
        }

        if self.dictionaries.len() >= MAX_GROUPS {
            self.dictionaries.clear();
        }
        let json = Bytes::copy_from_slice(json);
        self.dictionaries.insert(group, json.clone());
        StoredJson::Plain(json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_text(rng: &mut fastrand::Rng, len: usize) -> String {
        (0..len).map(|_| rng.alphanumeric()).collect()
    }

    #[test]
    fn every_version_reads_back_as_it_was_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compressor = Compressor::default();
        let template = random_text(&mut rng, 2000);
        let mut stored = Vec::new();
        for number in 0..300 {
            let key = ObjectKey::new("games", &format!("set-{}-{number}", number % 3));
            let own_len = [0, 20, 1000, MAX_COMPRESSED_JSON_BYTES][rng.usize(..4)];
            let json = format!("{}{template}", random_text(&mut rng, own_len));
            stored.push((compressor.compress(Kind::Pod, &key, json.as_bytes()), json));
        }

        for (stored, json) in &stored {
            assert_eq!(stored.to_bytes(), json.as_bytes());
            assert_eq!(stored.len(), json.len());
        }
    }

    #[test]
    fn the_servers_of_a_set_share_one_copy_of_what_they_have_in_common() {
        let template = random_text(&mut fastrand::Rng::with_seed(1), 2000);
        let mut compressor = Compressor::default();
        let mut plain_copies = 0;
        for number in 0..100 {
            let key = ObjectKey::new("games", &format!("set-{number}"));
            let json = format!("{key}{template}");
            let stored = compressor.compress(Kind::GameServer, &key, json.as_bytes());
            plain_copies += usize::from(matches!(stored, StoredJson::Plain(_)));
        }
        assert_eq!(plain_copies, 1);
    }
}
