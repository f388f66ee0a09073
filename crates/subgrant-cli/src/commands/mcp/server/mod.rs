//! The server's side of the proxy.

mod events;
mod process;
mod remote;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};

use super::link::Link;
use super::message::Message;
use process::Process;
use remote::{Endpoint, Remote};

/// The server that the proxy stands in front of.
pub(super) enum Target {
    Command { words: Vec<OsString>, names_a_folder: bool },
    Url(Arc<Endpoint>),
}

/// A transport. What comes back, and whatever goes wrong, it reports to the link.
pub(super) trait Server: Send + Sync {
    fn start(&self, _link: &Arc<Link>) {}

    /// Finds out what it needs for `request`, before that is judged.
    fn prepare(&self, _link: &Arc<Link>, _request: &Message) {}

    fn request(&self, link: &Arc<Link>, key: u64, request: Message);

    /// Sends a notification or a response.
    fn notify(&self, link: &Arc<Link>, text: String);

    fn cancel(&self, link: &Arc<Link>, key: u64, notice: String, is_stateless: bool);

    /// Called several times a second. Says why the server is of no more use, if that is so.
    fn check(&self) -> Option<String>;

    /// Says that nothing more will be sent.
    fn close_input(&self) {}

    /// Returns once the server is let go of, whoever began that.
    fn stop(&self);
}

impl Target {
    pub(super) fn command(words: Vec<OsString>) -> Target {
        let here = Path::new(".").canonicalize().ok();
        let mut values = words.iter().skip(1).map(|word| {
            let value = word.to_str().and_then(|word| word.strip_prefix('-')?.split_once('='));
            value.map_or(Path::new(word), |(_, value)| Path::new(value))
        });
        let names_a_folder = values
            .any(|path| path.starts_with("~") || path.is_dir() && path.canonicalize().ok() != here);
        Target::Command { words, names_a_folder }
    }

    pub(super) fn url(url: Uri, headers: Vec<(HeaderName, HeaderValue)>) -> Target {
        Target::Url(Arc::new(Endpoint::new(url, headers)))
    }

    /// Whether the server may resolve a relative path in another folder than we would.
    pub(super) fn is_elsewhere(&self) -> bool {
        !matches!(self, Target::Command { names_a_folder: false, .. })
    }

    pub(super) fn connect(&self, timeout: Duration) -> Result<Box<dyn Server>, String> {
        Ok(match self {
            Target::Command { words, .. } => Box::new(Process::spawn(words, timeout)?),
            Target::Url(endpoint) => Box::new(Arc::new(Remote::new(endpoint.clone(), timeout))),
        })
    }
}
