//! Reads as much of a request's body as a rule needs: first for one that blocks, and in passing for
//! a monitor.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;
use tidegate_shared::call::{Args, EncodedArgs, Subject};

use super::upload::Upload;
use crate::http::{HttpPermit, RequestKind};
use crate::sidecar::context::SidecarContext;
use crate::sidecar::grpc;
use crate::state::notices::BlindSpot;
use crate::{Call, StartError};

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The client of a stream may be waiting for the service to speak first.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(1);

/// What to read of one request, and what to make of it.
pub(super) struct ReadPlan {
    kind: RequestKind,
    /// The type of a gRPC method's message, if it is known.
    descriptor: Option<MessageDescriptor>,
    /// `None` if it is clear from the head that nothing can be read.
    most: Option<usize>,
    has_body: bool,
}

pub(super) struct Inspection {
    /// `None` is a body that is there, but cannot be read.
    body: Option<Bytes>,
    args: Option<EncodedArgs>,
}

impl ReadPlan {
    pub fn new(context: &SidecarContext, head: &Parts, kind: RequestKind, upload: &Upload) -> Self {
        let descriptor = request_type(&context.descriptors, &kind.method_path(head));
        // A Triple service can be sent its JSON under gRPC-Web's type.
        let may_be_json =
            context.options.proxy.triple && kind != RequestKind::Grpc && descriptor.is_none();
        let kind = if may_be_json && kind.is_grpc() { RequestKind::Triple } else { kind };
        let lower_case = |value: &HeaderValue| value.as_bytes().to_ascii_lowercase();
        let header = |name| head.headers.get_all(name).into_iter().map(lower_case);
        let most = context.options.proxy.max_body_bytes;
        let is_readable = if kind.is_grpc() {
            descriptor.is_some()
        } else {
            upload.length().is_none_or(|length| length <= most as u64)
                && header(CONTENT_ENCODING).all(|coding| coding == b"identity")
                && !header(CONTENT_TYPE).any(|kind| kind.starts_with(b"multipart/"))
        };
        if kind.is_grpc() && !is_readable {
            context.guard.note(BlindSpot::GrpcMessages);
        }
        Self { kind, descriptor, most: is_readable.then_some(most), has_body: !upload.is_empty() }
    }

    pub fn must_wait(&self) -> bool {
        self.most.is_some() && self.has_body
    }

    /// `None` if there is no memory for it.
    pub async fn read_ahead(self, upload: &Upload) -> Option<Inspection> {
        let (time_limit, is_enough) = self.bounds();
        let read = match self.most {
            Some(most) => upload.read_ahead(most, time_limit, is_enough).await.ok()?,
            None => None,
        };
        Some(self.inspection(read))
    }

    /// Has the monitors that need the body judge the call, once the body has gone by.
    pub fn run_monitors_later(
        self,
        context: &Arc<SidecarContext>,
        head: Parts,
        peer: IpAddr,
        weight: u32,
        upload: &Upload,
    ) -> LocalBoxFuture<'static, HttpPermit> {
        let ((time_limit, is_enough), context) = (self.bounds(), context.clone());
        let copy = upload.copy(self.most.unwrap_or(0), time_limit, is_enough);
        Box::pin(async move {
            let kind = self.kind;
            let (inspection, path) = (self.inspection(copy.await), kind.method_path(&head));
            let call = context.guard.request_as(kind, &head, Some(peer), &path);
            inspection.complete(call).run_body_monitors(weight)
        })
    }

    /// How long to wait, and what is enough before the body's end.
    fn bounds(&self) -> (Duration, fn(&[u8]) -> bool) {
        match self.kind {
            RequestKind::Grpc => (MESSAGE_TIMEOUT, |bytes| grpc::message(bytes).is_some()),
            _ => (BODY_TIMEOUT, |_| false),
        }
    }

    fn inspection(self, read: Option<Bytes>) -> Inspection {
        let Self { kind, descriptor, .. } = self;
        let body = read.clone().filter(|_| !kind.is_grpc());
        let args = match (kind, descriptor) {
            (RequestKind::Triple, _) => Some(EncodedArgs::new(move || json_args(read.as_ref()?))),
            (_, Some(descriptor)) => Some(EncodedArgs::new(move || {
                let mut framed = read.clone()?;
                if kind == RequestKind::GrpcWebText {
                    framed = BASE64_STANDARD.decode(framed).ok()?.into();
                }
                Some(vec![to_json(descriptor.clone(), grpc::message(&framed)?)?])
            })),
            (_, None) => None,
        };
        Inspection { body, args }
    }
}

impl Inspection {
    pub fn complete<'a>(&'a self, mut call: Call<'a>) -> Call<'a> {
        if let (Subject::Method(method), Some(args)) = (&mut call.facts.subject, &self.args) {
            method.args = Args::Encoded(args);
        }
        call.body(self.body.as_deref())
    }
}

fn json_args(body: &[u8]) -> Option<Vec<Value>> {
    match serde_json::from_slice(body) {
        Ok(Value::Array(args)) => Some(args),
        Ok(only) => Some(vec![only]),
        Err(_) => body.is_empty().then(Vec::new),
    }
}

/// Loads files that `protoc --include_imports --descriptor_set_out` wrote.
pub(in crate::sidecar) fn load_descriptors(
    files: &[PathBuf],
) -> Result<DescriptorPool, StartError> {
    let mut pool = DescriptorPool::new();
    for file in files {
        let invalid =
            |why: String| StartError::new("descriptor-set", format!("{} {why}", file.display()));
        let bytes =
            std::fs::read(file).map_err(|error| invalid(format!("cannot be read: {error}")))?;
        let advice = "make it with protoc --include_imports --descriptor_set_out";
        pool.decode_file_descriptor_set(&bytes[..])
            .map_err(|error| invalid(format!("is not usable ({error}); {advice}")))?;
        if pool.services().len() == 0 {
            return Err(invalid(format!("describes no service; {advice}")));
        }
    }
    Ok(pool)
}

fn request_type(pool: &DescriptorPool, path: &str) -> Option<MessageDescriptor> {
    let (service, method) = path.trim_start_matches('/').split_once('/')?;
    let service = pool.get_service_by_name(service)?;
    service.methods().find(|known| known.name() == method).map(|method| method.input())
}

/// A field at its default is there too, as it is for the service.
fn to_json(descriptor: MessageDescriptor, message: &[u8]) -> Option<Value> {
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    let message = DynamicMessage::decode(descriptor, message).ok()?;
    message.serialize_with_options(serde_json::value::Serializer, &options).ok()
}
