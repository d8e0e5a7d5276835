//! The tower middleware.

mod handling;
#[cfg(feature = "axum")]
mod upload;

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use handling::Handling;
use http::{Extensions, Request, Response};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::http::{HttpPermit, RequestKind};
use crate::permit::FAILURE;
use crate::state::notices::BlindSpot;
use crate::{Decision, Guard, GuardBody};

/// Applies web rules to each request, and method rules to gRPC calls. From [`Guard::layer`].
///
/// The key `ip` needs the peer's address in the request's extensions: axum 0.8's
/// `ConnectInfo<SocketAddr>`, or a bare `SocketAddr`.
#[derive(Debug, Clone)]
pub struct GuardLayer(Guard);

/// A service behind a [`GuardLayer`].
#[derive(Debug, Clone)]
pub struct GuardService<S> {
    guard: Guard,
    inner: S,
}

pin_project! {
    /// The response of a [`GuardService`].
    pub struct GuardFuture<F, B, E> {
        #[pin]
        stage: Stage<F, B, E>,
    }
}

pin_project! {
    #[project = StageRef]
    enum Stage<F, B, E> {
        Admitted { #[pin] response: F, handling: Handling, kind: RequestKind },
        Refused { response: Response<GuardBody<B>> },
        Queued { response: Pin<Box<dyn Future<Output = GuardResult<B, E>> + Send>> },
    }
}

type GuardResult<B, E> = Result<Response<GuardBody<B>>, E>;

impl Guard {
    /// A tower layer that applies web rules to each request.
    pub fn layer(&self) -> GuardLayer {
        GuardLayer(self.clone())
    }
}

impl<S> Layer<S> for GuardLayer {
    type Service = GuardService<S>;

    fn layer(&self, inner: S) -> GuardService<S> {
        GuardService { guard: self.0.clone(), inner }
    }
}

impl<S, In, Out> Service<Request<In>> for GuardService<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    In: Send + 'static,
{
    type Response = Response<GuardBody<Out>>;
    type Error = S::Error;
    type Future = GuardFuture<S::Future, Out, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, mut body) = request.into_parts();
        let peer = peer(&head.extensions);
        let mut call = self.guard.request(&head, peer);
        let kind = call.kind;
        self.guard.note(if kind.is_grpc() { BlindSpot::GrpcMessages } else { BlindSpot::Bodies });
        let decision = call.decide();
        drop(call);
        let stage = match decision {
            Decision::Admit(permit) => Stage::Admitted {
                handling: Handling::start(permit.into_http(), &mut body),
                kind,
                response: self.inner.call(Request::from_parts(head, body)),
            },
            Decision::Refuse(refusal) => Stage::Refused { response: self.guard.response(&refusal) },
            Decision::Wait(waiting) => {
                // The service that was polled ready goes with the call, and its clone stays.
                let clone = self.clone();
                let Self { guard, mut inner } = std::mem::replace(self, clone);
                let response = async move {
                    let mut handling = match guard.request(&head, peer).wait(waiting).await {
                        Ok(permit) => Handling::start(permit.into_http(), &mut body),
                        Err(refusal) => return Ok(guard.response(&refusal)),
                    };
                    let result = inner.call(Request::from_parts(head, body)).await;
                    finish(handling.take(), kind, result)
                };
                Stage::Queued { response: Box::pin(response) }
            }
        };
        GuardFuture { stage }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for GuardFuture<F, B, E> {
    type Output = GuardResult<B, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        match self.project().stage.project() {
            StageRef::Admitted { response, handling, kind } => {
                let result = ready!(response.poll(cx));
                Poll::Ready(finish(handling.take(), *kind, result))
            }
            StageRef::Refused { response } => Poll::Ready(Ok(std::mem::take(response))),
            StageRef::Queued { response } => response.as_mut().poll(cx),
        }
    }
}

fn finish<B, E>(
    permit: HttpPermit,
    kind: RequestKind,
    result: Result<Response<B>, E>,
) -> GuardResult<B, E> {
    match result {
        Ok(response) => Ok(permit.answer(response, kind)),
        Err(error) => {
            permit.finish(FAILURE);
            Err(error)
        }
    }
}

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.ip());
    }
    extensions.get().map(SocketAddr::ip)
}
