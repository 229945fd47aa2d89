//! The files that calls have made, as a client lists and reads them.

use std::{collections::BTreeMap, sync::Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData,
    model::{Resource, ResourceContents},
};
use tokio::io::AsyncReadExt;
use url::Url;

use crate::{
    lock,
    made::{Kept, Made},
};

/// A resource is read in one message.
const MAX_READ_BYTES: u64 = 32 << 20;

/// Only what is in here can be read, whatever address a client sends.
#[derive(Default)]
pub(super) struct Resources(Mutex<BTreeMap<Url, Made>>);

impl Resources {
    /// Gives the files that are saved on the host, which last, and so can be linked to.
    pub(super) fn add(&self, files: Vec<Made>) -> Vec<Resource> {
        let mut saved = Vec::new();
        for file in files {
            let Some(uri) = uri_of(&file) else { continue };
            saved.extend(matches!(file.place, Kept::OnHost(_)).then(|| described(&uri, &file)));
            lock(&self.0).insert(uri, file);
        }
        saved
    }

    pub(super) fn list(&self) -> Vec<Resource> {
        let mut files = lock(&self.0);
        files.retain(|_, file| match &file.place {
            Kept::OnHost(path) => path.exists(),
            Kept::InSession { is_there, .. } => is_there.strong_count() > 0,
        });
        files.iter().map(|(uri, file)| described(uri, file)).collect()
    }

    pub(super) async fn read(&self, uri: &str) -> Result<ResourceContents, ErrorData> {
        let gone = |why: &str| ErrorData::resource_not_found(format!("{uri:.300}: {why}"), None);
        let file = Url::parse(uri).ok().and_then(|uri| lock(&self.0).get(&uri).cloned());
        let file = file.ok_or_else(|| gone("no call has made this file; list the resources"))?;
        let bytes = contents(&file).await.map_err(|why| gone(&why))?;
        if bytes.len() as u64 > MAX_READ_BYTES {
            let why = format!(
                "{uri:.300} is over {} MiB, which is too much for one message; have the server \
                 save its files in a folder, and open it there",
                MAX_READ_BYTES >> 20
            );
            return Err(ErrorData::invalid_params(why, None));
        }
        let mime = mime_of(&file);
        let is_text = mime.starts_with("text/") || mime.ends_with("json") || mime.ends_with("+xml");
        let contents = match str::from_utf8(&bytes) {
            Ok(text) if is_text => ResourceContents::text(text, uri),
            _ => ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri),
        };
        Ok(contents.with_mime_type(mime))
    }
}

async fn contents(file: &Made) -> Result<Vec<u8>, String> {
    match &file.place {
        Kept::OnHost(path) => {
            let mut bytes = Vec::new();
            let read = async {
                tokio::fs::File::open(path)
                    .await?
                    .take(MAX_READ_BYTES + 1)
                    .read_to_end(&mut bytes)
                    .await
            };
            read.await.map_err(|error| error.to_string())?;
            Ok(bytes)
        }
        Kept::InSession { session, is_there, .. } => {
            is_there.upgrade().ok_or("its session was reset or lost")?;
            session.read_file(&file.name).await.map_err(|error| error.to_string())
        }
    }
}

fn uri_of(file: &Made) -> Option<Url> {
    match &file.place {
        Kept::OnHost(path) => Url::from_file_path(path).ok(),
        Kept::InSession { name, .. } => {
            let mut uri = Url::parse("sandbox://files").ok()?;
            uri.path_segments_mut().ok()?.extend(file.name.split('/'));
            if !name.is_empty() {
                uri.query_pairs_mut().append_pair("session", name);
            }
            Some(uri)
        }
    }
}

fn mime_of(file: &Made) -> &'static str {
    mime_guess::from_path(&file.name).first_raw().unwrap_or("application/octet-stream")
}

fn described(uri: &Url, file: &Made) -> Resource {
    Resource::new(uri.as_str(), &file.name).with_mime_type(mime_of(file)).with_size(file.size)
}
