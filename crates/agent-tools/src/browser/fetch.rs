//! Loads a page, checking every hop and connecting only to the addresses that were checked.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use reqwest::{
    Client, Response, StatusCode,
    cookie::Jar,
    dns::{Name, Resolve, Resolving},
    header,
};
use sandbox_egress::{Allowlist, Route};
use tokio::time::timeout;
use url::Url;

use super::page::Page;
use crate::{Context, Credentials, DeclinedLinks, Error, http, lock, settings::FOR_MODEL};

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

pub(super) struct Fetcher {
    allowlist: Allowlist,
    direct: Client,
    /// Obeys the same variables as the allowlist, which chooses between the two.
    by_proxy: Client,
    pub(super) credentials: Vec<Credentials>,
    pinned: Arc<Pinned>,
    pub(super) denied: DeclinedLinks,
    pub(super) timeout: Duration,
}

impl Fetcher {
    pub(super) fn new(allowlist: crate::Allowlist) -> Result<Self, Error> {
        let (pinned, cookies) = (Arc::new(Pinned::default()), Arc::new(Jar::default()));
        let direct = http::client(|client| {
            client.cookie_provider(cookies.clone()).no_proxy().dns_resolver(pinned.clone())
        })?;
        Ok(Self {
            allowlist: allowlist.into(),
            direct,
            by_proxy: http::client(|client| client.cookie_provider(cookies))?,
            credentials: Vec::new(),
            pinned,
            denied: DeclinedLinks::default(),
            timeout: Duration::from_secs(30),
        })
    }

    pub(super) async fn admit(&mut self, url: &Url, context: &Context) -> Result<Route, String> {
        let route = loop {
            let refusal = match self.allowlist.route(url).await {
                Ok(route) => break route,
                Err(failure) if failure.is_unresolved() => return Err(failure.to_string()),
                Err(refusal) => refusal,
            };
            context.blocked(refusal.clone());
            let Some(pattern) = context.ask_to_allow(&refusal, url.as_str()).await else {
                let why = refusal.explain().spelled(FOR_MODEL);
                return Err(format!("{why}. Only the user can allow more"));
            };
            self.allowlist = self.allowlist.clone().allow(pattern).map_err(|e| e.to_string())?;
        };
        // What comes before an @ reads like the host, to a person.
        if Credentials::of(url).is_some() {
            return Err(
                "a URL with a user name or password cannot be opened; leave them out".into()
            );
        }
        Ok(route)
    }

    /// A URL that `is_approved` may be like one that was denied. Where it redirects to may not.
    pub(super) async fn load(
        &mut self,
        mut url: Url,
        is_approved: bool,
        context: &Context,
    ) -> Result<Page, String> {
        let (allowed, mut spent) = (self.timeout, Duration::ZERO);
        let late = |_| format!("the page did not load within {allowed:?}");
        for hop in 0..=MAX_REDIRECTS {
            // A person may be asked here, so the clock does not run.
            let route = self.admit(&url, context).await?;
            if !(is_approved && hop == 0) && self.denied.contains(&url) {
                return Err("the user denied going there".into());
            }
            let (began, left) = (Instant::now(), allowed.saturating_sub(spent));
            let response = timeout(left, self.get(&url, route)).await.map_err(late)??;
            let status = response.status();
            match response.headers().get(header::LOCATION) {
                Some(next) if status.is_redirection() => {
                    let next = url.join(&String::from_utf8_lossy(next.as_bytes()));
                    url = next.map_err(|error| format!("it redirects to a bad URL: {error}"))?;
                }
                _ if status.is_success() => {
                    let reading = read(url, response, began.checked_add(left));
                    let left = left.saturating_sub(began.elapsed());
                    return timeout(left, reading).await.map_err(late)?;
                }
                _ if status == StatusCode::UNAUTHORIZED => {
                    let remedy = "The user can give a name and password in the starting URL";
                    return Err(format!("{:.200} answered {status}. {remedy}", url.as_str()));
                }
                _ => return Err(format!("{:.200} answered {status}", url.as_str())),
            }
            spent += began.elapsed();
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    async fn get(&self, url: &Url, route: Route) -> Result<Response, String> {
        let (client, blamed) = match route {
            Route::Direct(addresses) => {
                *lock(&self.pinned.0) = addresses;
                (&self.direct, String::new())
            }
            Route::Upstream(proxy) => (&self.by_proxy, format!(", through the proxy {proxy}")),
            _ => return Err("there is no way to it".into()),
        };
        let mut request = client.get(url.clone());
        if let Some((user, password)) = self.credentials.iter().find_map(|known| known.at(url)) {
            request = request.basic_auth(user, Some(password));
        }
        request.send().await.map_err(|error| http::root_cause(&error) + &blamed)
    }
}

async fn read(url: Url, mut response: Response, deadline: Option<Instant>) -> Result<Page, String> {
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let content_type = header(header::CONTENT_TYPE).unwrap_or("text/html".into()).to_lowercase();
    let refresh = header(header::REFRESH);
    // The client takes this header away from what it has decoded.
    if let Some(coding) = header(header::CONTENT_ENCODING).filter(|name| is_compression(name)) {
        return Err(format!("it is compressed as {coding:.40}, which cannot be read"));
    }
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let is_html = matches!(kind, "text/html" | "application/xhtml+xml");
    let not_text = || format!("it is not a page or text (its type is {kind:.100})");
    if !is_text(kind) {
        return Err(not_text());
    }
    let body = http::read_body(&mut response, MAX_BODY_BYTES).await;
    let (body, is_cut) = body.map_err(|error| http::root_cause(&error))?;
    let text = decode(&body, &content_type, is_html);
    if text.starts_with("%PDF-") || text.chars().take(1024).any(|c| c == '\0') {
        return Err("it is not a page or text, but binary".into());
    }
    let parse = move || match is_html {
        true => Page::of_html(url, &text, refresh.as_deref(), deadline),
        false => Page::of_text(url, text),
    };
    let page = tokio::task::spawn_blocking(parse).await.map_err(|error| error.to_string())?;
    Ok(Page { is_cut: is_cut || page.is_cut, ..page })
}

/// Some servers put a charset in `Content-Encoding`.
fn is_compression(coding: &str) -> bool {
    ["zip", "deflate", "br", "zstd", "compress"]
        .iter()
        .any(|name| coding.to_lowercase().contains(name))
}

fn is_text(kind: &str) -> bool {
    let last = kind.rsplit(['/', '+', '-']).next().unwrap_or_default();
    kind.starts_with("text/") || ["json", "jsonl", "ndjson", "xml", "yaml"].contains(&last)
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
