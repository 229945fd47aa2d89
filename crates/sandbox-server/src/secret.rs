//! Tokens and ids, which nobody can guess or learn by timing.

use sandbox_core::{Error, ErrorKind, Message};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::settings::TOKEN;

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::new(ErrorKind::Unavailable, format!("the system gave no random bytes: {error}"))
    })?;
    Ok(bytes)
}

/// 128 bits from the operating system, in hexadecimal.
pub(crate) fn random_id() -> Result<String, Error> {
    random_bytes::<16>().map(hex::encode)
}

/// It has no `Debug`, so that it cannot reach a log.
pub(crate) struct Secret(String);

impl Secret {
    /// White space around it is dropped, since a token is often read from a file.
    pub(crate) fn token(given: &str) -> Result<Self, Error> {
        let token = given.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let why = "cannot go in a header; use ASCII letters, digits and punctuation";
            return Err(Error::from_message(ErrorKind::InvalidInput, Message::about(TOKEN, why)));
        }
        Ok(Self(token.into()))
    }

    pub(crate) fn random() -> Result<Self, Error> {
        random_id().map(Self)
    }

    /// A secret for one purpose. It lasts as long as this one does, and does not lead back to it.
    pub(crate) fn derive(&self, purpose: &str) -> Self {
        Self(hex::encode(&Sha256::digest(format!("{purpose}:{}", self.0))[..16]))
    }

    /// Comparing hashes hides the length too.
    pub(crate) fn is(&self, offered: &[u8]) -> bool {
        Sha256::digest(&self.0).as_slice().ct_eq(&Sha256::digest(offered)).into()
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }
}
