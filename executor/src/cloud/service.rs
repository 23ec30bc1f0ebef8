//! Bounded HTTP requests to a metadata service.

use std::time::Duration;

use ebbtide_proto::net::root_cause;
use reqwest::header::{ETAG, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use serde_json::Value;
use url::Url;

use super::WatchError;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Azure's description of a VM, with its tags and keys, is the largest answer.
const MAX_BODY: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("no timely answer")]
    Silent,
    #[error("{0}")]
    Transport(String),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its answer is larger than {MAX_BODY} bytes")]
    TooLarge,
    #[error("its answer is not {0}")]
    Unreadable(&'static str),
    #[error("it is turned off (403); to turn it on: {0}")]
    TurnedOff(&'static str),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Silent;
        }
        // The outer errors only say that a request failed.
        Self::Transport(root_cause(&error).to_string())
    }
}

pub(super) struct Service {
    client: Client,
    origin: String,
}

impl Service {
    pub(super) fn new(url: Option<Url>, default_origin: &str) -> Result<Self, WatchError> {
        let origin = match url {
            None => default_origin.to_owned(),
            Some(url) if matches!(url.scheme(), "http" | "https") => {
                url.origin().ascii_serialization()
            }
            Some(url) => return Err(WatchError::Url(url.into())),
        };
        let mut client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            // A kept connection that has gone stale would cost a look.
            .pool_max_idle_per_host(0);
        if origin.starts_with("http:") {
            // Loading the system's certificates fails in an image that has none.
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().map_err(WatchError::Client)?, origin })
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.origin))
    }
}

pub(super) struct Reply {
    pub(super) text: String,
    pub(super) etag: Option<HeaderValue>,
}

/// Sends `request`. Any answer but 200 is a failure.
pub(super) async fn send(request: RequestBuilder) -> Result<Reply, Failure> {
    let mut response = request.send().await?;
    if response.status() != StatusCode::OK {
        return Err(Failure::Status(response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BODY {
            return Err(Failure::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Reply {
        text: String::from_utf8_lossy(&body).trim().to_owned(),
        etag: response.headers().get(ETAG).cloned(),
    })
}

/// For an item that may be absent.
pub(super) fn optional<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(Failure::Status(StatusCode::NOT_FOUND)) => Ok(None),
        answer => answer.map(Some),
    }
}

/// Untyped, so that one field of an unexpected shape cannot hide a notice.
pub(super) fn json(text: &str) -> Result<Value, Failure> {
    serde_json::from_str(text).ok().filter(Value::is_object).ok_or(Failure::Unreadable("JSON"))
}

/// For a name or a state. Names are kept for good, so a stray error page must not pass for one.
pub(super) fn word(text: String) -> Result<String, Failure> {
    let plain = text.chars().all(|c| c.is_alphanumeric() || "-_.:/".contains(c));
    if plain && text.len() <= 256 { Ok(text) } else { Err(Failure::Unreadable("a plain word")) }
}
