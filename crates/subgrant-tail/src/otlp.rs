//! OTLP over HTTP. The messages are the fields that we use of `opentelemetry.proto.trace.v1`.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use prost::Message;
use ureq::http::Uri;

use crate::error::{Error, Result};

const STATUS_ERROR: i32 = 2;
const KIND_INTERNAL: i32 = 1;

/// An OTLP receiver, which is sent protobuf over HTTP.
pub struct Receiver {
    agent: ureq::Agent,
    url: String,
    headers: Vec<(String, String)>,
}

/// How long to keep trying while a receiver is down.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retry {
    Briefly,
    ForEver,
}

impl Receiver {
    /// A `url` with no path gets `/v1/traces`. Headers are read from `OTEL_EXPORTER_OTLP_HEADERS`.
    pub fn at(url: &str) -> Result<Receiver> {
        let parsed = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let parsed = parsed.ok_or(Error::Url)?;
        let is_base = parsed.path() == "/" && parsed.query().is_none();
        let url =
            if is_base { format!("{}/v1/traces", url.trim_end_matches('/')) } else { url.into() };

        let listed = std::env::var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let header = |(name, value): (&str, &str)| {
            (name.trim().into(), percent_decode_str(value.trim()).decode_utf8_lossy().into())
        };
        let headers =
            listed.split(',').filter_map(|pair| pair.split_once('=')).map(header).collect();
        let agent = subgrant_http::agent(Some(Duration::from_secs(10)));
        Ok(Receiver { agent, url, headers })
    }

    pub(crate) fn send(&self, spans: Vec<Span>, retry: Retry) -> Result {
        if spans.is_empty() {
            return Ok(());
        }
        let resource = Some(Resource { attributes: vec![text("service.name", "subgrant")] });
        let scope =
            Some(Scope { name: "subgrant".into(), version: env!("CARGO_PKG_VERSION").into() });
        let resource_spans =
            Some(ResourceSpans { resource, scope_spans: Some(ScopeSpans { scope, spans }) });
        let body = Request { resource_spans }.encode_to_vec();

        let mut pause = Duration::from_millis(250);
        loop {
            let mut request = self.agent.post(&self.url).content_type("application/x-protobuf");
            for (name, value) in &self.headers {
                request = request.header(name, value);
            }
            let (why, is_temporary) = match request.send(&body).map(|response| response.status()) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) => {
                    (format!("it answered {status}"), matches!(status.as_u16(), 429 | 502..=504))
                }
                Err(error) => (
                    error.to_string(),
                    matches!(error, ureq::Error::Io(_) | ureq::Error::Timeout(_)),
                ),
            };
            if !is_temporary || (retry == Retry::Briefly && pause > Duration::from_secs(1)) {
                return Err(Error::Undelivered(why));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(30));
        }
    }
}

#[derive(Message)]
pub(crate) struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(message, tag = "15")]
    status: Option<Status>,
}

impl Span {
    pub(crate) fn new(
        trace_id: Vec<u8>,
        span_id: Vec<u8>,
        parent_span_id: Vec<u8>,
        name: String,
        nanos: u64,
    ) -> Span {
        let (start_time_unix_nano, end_time_unix_nano) = (nanos, nanos);
        let (kind, attributes, status) = (KIND_INTERNAL, Vec::new(), None);
        Span {
            trace_id,
            span_id,
            parent_span_id,
            name,
            kind,
            start_time_unix_nano,
            end_time_unix_nano,
            attributes,
            status,
        }
    }

    pub(crate) fn until(&mut self, nanos: u64) -> &mut Span {
        self.end_time_unix_nano = nanos;
        self
    }

    pub(crate) fn text(&mut self, key: &str, value: &str) -> &mut Span {
        self.attributes.push(text(key, value));
        self
    }

    pub(crate) fn number(&mut self, key: &str, value: u64) -> &mut Span {
        let value = AnyValue { string_value: None, int_value: value.try_into().ok() };
        self.attributes.push(KeyValue { key: key.into(), value: Some(value) });
        self
    }

    pub(crate) fn fail(&mut self, message: &str) {
        self.status = Some(Status { message: message.into(), code: STATUS_ERROR });
    }
}

fn text(key: &str, value: &str) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { string_value: Some(value.into()), int_value: None }),
    }
}

#[derive(Message)]
struct Request {
    #[prost(message, tag = "1")]
    resource_spans: Option<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, tag = "2")]
    scope_spans: Option<ScopeSpans>,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    string_value: Option<String>,
    #[prost(int64, optional, tag = "3")]
    int_value: Option<i64>,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int32, tag = "3")]
    code: i32,
}
