//! Loads a page, checking every hop and connecting only to the addresses that were checked.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use reqwest::{
    Response,
    dns::{Name, Resolve, Resolving},
    header,
};
use url::Url;

use super::page::Page;
use crate::{Allowlist, Context, Error, explain_refusal, http, lock, settings::FOR_MODEL};

const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 10;

/// Answers the client's look-up with what the allowlist has just admitted.
#[derive(Default)]
struct Pinned(Mutex<Vec<SocketAddr>>);

impl Resolve for Pinned {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses = lock(&self.0).clone();
        Box::pin(async move { Ok(Box::new(addresses.into_iter()) as _) })
    }
}

/// The targets of clicks that were denied. Another query or spelling is the same target.
#[derive(Default)]
pub(super) struct Denied(pub(super) HashSet<String>);

impl Denied {
    pub(super) fn key(url: &Url) -> String {
        let path =
            percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        format!("{host}:{}/{}", url.port().unwrap_or(0), parts.join("/"))
    }
}

pub(super) struct Fetcher {
    allowlist: Allowlist,
    client: reqwest::Client,
    pinned: Arc<Pinned>,
    pub(super) denied: Denied,
    pub(super) timeout: Duration,
}

impl Fetcher {
    pub(super) fn new(allowlist: Allowlist) -> Result<Self, Error> {
        let pinned = Arc::new(Pinned::default());
        // A proxy would look the name up for itself.
        let client = http::client(|client| client.no_proxy().dns_resolver(pinned.clone()))?;
        Ok(Self {
            allowlist,
            client,
            pinned,
            denied: Denied::default(),
            timeout: Duration::from_secs(30),
        })
    }

    pub(super) async fn admit(
        &self,
        url: &Url,
        context: &Context,
    ) -> Result<Vec<SocketAddr>, String> {
        let addresses = self.allowlist.resolve(url).await.map_err(|refusal| {
            context.blocked(refusal.clone());
            format!(
                "{}. Only the user can allow more",
                explain_refusal(&refusal).spelled(FOR_MODEL)
            )
        })?;
        // What comes before an @ reads like the host, to a person.
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL with a user name or password cannot be opened".into());
        }
        Ok(addresses)
    }

    /// A URL that `is_approved` may be like one that was denied. Where it redirects to may not.
    pub(super) async fn load(
        &mut self,
        url: Url,
        is_approved: bool,
        context: &Context,
    ) -> Result<Page, String> {
        let began = Instant::now();
        let load = async {
            let (url, mut response) = self.follow(url, is_approved, context).await?;
            let content_type =
                response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let content_type = content_type.unwrap_or("text/html").to_lowercase();
            let is_html = content_type.contains("html");
            if !is_html && !["text/", "json", "xml"].iter().any(|kind| content_type.contains(kind))
            {
                return Err("it is not a page or text".into());
            }
            let body = http::read_body(&mut response, MAX_BODY_BYTES).await;
            let (body, is_cut) = body.map_err(|error| http::root_cause(&error))?;
            let text = decode(&body, &content_type, is_html);
            let deadline = began.checked_add(self.timeout);
            let parse = move || {
                if is_html { Page::of_html(url, &text, deadline) } else { Page::of_text(url, text) }
            };
            let page =
                tokio::task::spawn_blocking(parse).await.map_err(|error| error.to_string())?;
            Ok(Page { is_cut: is_cut || page.is_cut, ..page })
        };
        let late = |_| Err(format!("the page did not load within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, load).await.unwrap_or_else(late)
    }

    async fn follow(
        &self,
        mut url: Url,
        is_approved: bool,
        context: &Context,
    ) -> Result<(Url, Response), String> {
        for hop in 0..=MAX_REDIRECTS {
            let addresses = self.admit(&url, context).await?;
            if !(is_approved && hop == 0) && self.denied.0.contains(&Denied::key(&url)) {
                return Err("the user denied going there".into());
            }
            *lock(&self.pinned.0) = addresses;
            let response = self
                .client
                .get(url.clone())
                .send()
                .await
                .map_err(|error| http::root_cause(&error))?;
            let status = response.status();
            match response.headers().get(header::LOCATION) {
                Some(next) if status.is_redirection() => {
                    let next = url.join(&String::from_utf8_lossy(next.as_bytes()));
                    url = next.map_err(|error| format!("it redirects to a bad URL: {error}"))?;
                }
                _ if status.is_success() => return Ok((url, response)),
                _ => return Err(format!("{:.200} answered {status}", url.as_str())),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

/// By the BOM, or else the header, or else a `<meta>` near the start, or else what fits.
fn decode(body: &[u8], content_type: &str, is_html: bool) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(2048)]).to_lowercase();
    let in_meta = || start.split("<meta").skip(1).find_map(|tag| charset(tag.split('>').next()?));
    let is_utf8 = !str::from_utf8(body).is_err_and(|error| error.error_len().is_some());
    let declared = charset(content_type)
        .or_else(|| in_meta().filter(|_| is_html).map(Encoding::output_encoding));
    declared.unwrap_or(if is_utf8 { UTF_8 } else { WINDOWS_1252 }).decode(body).0.into_owned()
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_the_right_charset() {
        for (body, content_type, ending) in [
            (&b"caf\xe9"[..], "text/html; charset=\"iso-8859-1\"", "café"),
            (b"<META charset='shift_jis'>\x93\xfa", "text/html", "日"),
            (b"<meta content=\"text/html; charset=koi8-r\">\xc4\xc1", "text/html", "да"),
            (b"<meta charset=koi8-r>\xc3\xa9", "text/html; charset=utf-8", "é"),
            (b"\xff\xfe\xe9\0", "text/html; charset=utf-8", "é"),
            (b"caf\xe9 ", "text/html", "café "),
        ] {
            assert!(decode(body, content_type, true).ends_with(ending), "{ending}");
        }
    }
}
