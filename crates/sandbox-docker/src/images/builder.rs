//! What every stage of a build has at hand.

use super::{Policy, Progress};
use crate::{ImageInfo, client::Client, engine::Engine, error::Fault};

pub(super) struct Builder<'a> {
    pub(super) client: &'a Client,
    pub(super) engine: &'a Engine,
    pub(super) policy: &'a Policy,
    /// Whether to use nothing of an earlier build but its base.
    pub(super) anew: bool,
}

impl Builder<'_> {
    pub(super) fn stage(&self, text: &str) {
        (self.policy.listener)(Progress::Stage(text));
    }

    pub(super) fn detail(&self, text: &str) {
        (self.policy.listener)(Progress::Detail(text));
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<ImageInfo>, Fault> {
        ImageInfo::find(self.client, name).await
    }

    pub(super) async fn expect(&self, name: &str) -> Result<ImageInfo, Fault> {
        self.find(name).await?.ok_or_else(|| Fault::NoImage(name.to_owned()))
    }
}
