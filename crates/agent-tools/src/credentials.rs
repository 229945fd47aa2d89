//! A user name and a password, as they are written in a URL.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Origin, Url};

/// What answers HTTP authentication at one scheme, host and port.
#[derive(Clone)]
pub struct Credentials {
    origin: Origin,
    user: String,
    password: String,
}

impl Credentials {
    /// For the origin of `url`.
    pub fn new(url: &Url, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { origin: url.origin(), user: user.into(), password: password.into() }
    }

    /// Those before the `@` of a URL, if it has any.
    pub fn of(url: &Url) -> Option<Self> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let (user, password) = (url.username(), url.password().unwrap_or_default());
        (!user.is_empty() || !password.is_empty())
            .then(|| Self::new(url, decoded(user), decoded(password)))
    }

    /// The URL with no user name or password, as it may be shown.
    pub fn removed_from(url: &Url) -> Url {
        let mut url = url.clone();
        // These fail only for a URL that can have neither.
        let _ = (url.set_username(""), url.set_password(None));
        url
    }

    /// The user name and the password, if they are for this URL.
    pub fn at(&self, url: &Url) -> Option<(&str, &str)> {
        (url.origin() == self.origin).then_some((&self.user, &self.password))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("origin", &self.origin).finish_non_exhaustive()
    }
}
