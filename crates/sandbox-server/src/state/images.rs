//! The images that requests may name, each with its pools. All share one queue.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use sandbox_core::{
    Error, ErrorKind, Image, Message, Sandbox, Sessions, Setting, workspace::Workspaces,
};
use tokio::sync::OnceCell;

use crate::settings::IMAGES;

pub(crate) struct Pools {
    pub(crate) name: String,
    pub(crate) sandbox: Sandbox,
    pub(crate) sessions: Sessions,
    pub(crate) workspaces: Workspaces,
    warmed: OnceCell<()>,
}

impl Pools {
    /// A run that waited for its image to be built would keep a turn from others for minutes.
    pub(crate) async fn warm_up_once(&self) -> Result<(), Error> {
        self.warmed.get_or_try_init(|| self.sandbox.warm_up()).await.copied()
    }
}

pub(crate) struct Images {
    by_name: BTreeMap<String, Pools>,
    for_runs: String,
    for_workspaces: String,
}

impl Images {
    pub(crate) fn new(sandbox: &Sandbox, workspaces: &Workspaces, others: &[Image]) -> Self {
        let mut by_name = BTreeMap::new();
        for image in [sandbox.image(), workspaces.image()].into_iter().chain(others) {
            let sandbox = match image == sandbox.image() {
                true => sandbox.clone(),
                false => sandbox.with_image(image.clone()),
            };
            let workspaces = match image == workspaces.image() {
                true => workspaces.clone(),
                false => workspaces.with_image(image.clone()),
            };
            let (name, sessions, warmed) = (image.to_string(), sandbox.sessions(), OnceCell::new());
            let pools = Pools { name: name.clone(), sandbox, sessions, workspaces, warmed };
            by_name.entry(name).or_insert(pools);
        }
        let (for_runs, for_workspaces) =
            (sandbox.image().to_string(), workspaces.image().to_string());
        Self { by_name, for_runs, for_workspaces }
    }

    /// The pools of the image that a run has if it names none.
    pub(crate) fn for_runs(&self) -> &Pools {
        &self.by_name[&self.for_runs]
    }

    pub(crate) fn for_workspaces(&self) -> &Pools {
        &self.by_name[&self.for_workspaces]
    }

    pub(crate) fn named(&self, name: &str) -> Result<&Pools, Error> {
        self.by_name.get(name).ok_or_else(|| {
            let (name, names) = (format!("{name:.200}"), self.names().join(", "));
            let text =
                format!("is {name:?}, which this server does not offer; give one of {names}");
            let message =
                Message::about(Setting::IMAGE, text).advise(", or add it to {}", [IMAGES]);
            Error::from_message(ErrorKind::InvalidInput, message)
        })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    pub(crate) async fn shutdown(&self) {
        let close = async |pools: &Pools| {
            tokio::join!(pools.sandbox.shutdown(), pools.workspaces.shutdown());
        };
        join_all(self.by_name.values().map(close)).await;
    }
}
