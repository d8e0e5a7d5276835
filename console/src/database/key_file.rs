//! The console's secret, from which each app's key derives. It has a file of its own, so that no
//! copy of the database or of the history file lets anyone test a guess against a digest.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;
use tidegate_shared::digest::AppKey;

use super::file::{FileError, beside};

/// Room for the digits and a line's end. More is not a key file.
const MAX_BYTES: u64 = 128;

pub(super) struct Secret([u8; 32]);

impl Secret {
    /// Reads the file beside a database that is locked, or makes it. One that is there is never
    /// replaced, since mending it keeps records searchable and resets in force.
    pub fn beside(database: &Path, is_in_use: bool) -> Result<Self, FileError> {
        let path = beside(database, "-key");
        let unusable = |why| FileError::Key { path: path.clone(), why };
        let mut text = Vec::new();
        match File::open(&path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text)) {
            Ok(_) => (hex::FromHex::from_hex(text.trim_ascii()).map(Self))
                .map_err(|_| unusable("is damaged: it must hold 64 hexadecimal digits".into())),
            // A link that leads nowhere is a volume that is not mounted yet.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                Ok(Self::make(&path, is_in_use))
            }
            Err(error) => Err(unusable(format!("cannot be read: {error}"))),
        }
    }

    fn make(path: &Path, is_in_use: bool) -> Self {
        let (secret, name) = (Self(rand::random()), path.display());
        match secret.write(path) {
            // A console on a full disk must still start, and give agents their rules.
            Err(error) => tracing::warn!(
                "cannot write the key file {name}, so this secret lasts only until the console \
                 stops: {error}"
            ),
            Ok(()) if is_in_use => tracing::warn!(
                "there was no key file, so {name} holds a new secret; refusals recorded under an \
                 earlier one can be found by reference, but not by value or address"
            ),
            Ok(()) => {}
        }
        secret
    }

    /// The file appears complete or not at all, and only its owner can read it.
    fn write(&self, path: &Path) -> io::Result<()> {
        let directory = path.parent().unwrap_or(path);
        let mut file = NamedTempFile::new_in(directory)?;
        writeln!(file, "{}", hex::encode(self.0))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        #[cfg(unix)]
        File::open(directory)?.sync_all()?;
        Ok(())
    }

    pub fn key_of(&self, name: &str, id: &str) -> AppKey {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        let digest = mac.chain_update(format!("app key\n{name}\n{id}")).finalize();
        AppKey(std::array::from_fn(|at| digest.as_bytes()[at]))
    }
}
