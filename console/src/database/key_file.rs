//! The console's secret, from which each app's key derives. It has a file of its own, so that no
//! copy of the database or of the history file lets anyone test a guess against a digest.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;
use tidegate_shared::digest::AppKey;

use super::file::beside;

/// Room for the digits and a line's end. More is not a key file.
const MAX_BYTES: u64 = 128;
const LOSS: &str = "The console has made a new secret, so any earlier refusals cannot be found by \
    value or address, and resets under limits on each machine no longer hold. To get those back, \
    restore the file and restart";
const PASSING: &str = "so the secret in use lasts only until the console stops";

pub(super) struct Secret([u8; 32]);

impl Secret {
    /// Reads the file beside a database that is locked, or makes it. No fault of that file stops
    /// the console, which agents need for their rules and their cluster limits.
    pub fn beside(database: &Path, is_in_use: bool) -> Self {
        let (path, new) = (beside(database, "-key"), Self(rand::random()));
        let (name, mut text) = (path.display(), Vec::new());
        let read = File::open(&path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text));
        let stored = match (read, hex::FromHex::from_hex(text.trim_ascii())) {
            (Ok(_), Ok(secret)) => return Self(secret),
            (Ok(_), Err(_)) => {
                tracing::warn!("{name} is damaged: it must hold 64 hexadecimal digits. {LOSS}");
                std::fs::rename(&path, beside(&path, ".broken")).and_then(|()| new.write(&path))
            }
            // A link that leads nowhere is a volume that is not mounted yet.
            (Err(error), _) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
                if is_in_use {
                    tracing::warn!("there was no key file {name}. {LOSS}");
                }
                new.write(&path)
            }
            (Err(error), _) => {
                tracing::error!("cannot read the key file {name}, {PASSING}: {error}. {LOSS}");
                Ok(())
            }
        };
        if let Err(error) = stored {
            tracing::error!("cannot write the key file {name}, {PASSING}: {error}");
        }
        new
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
