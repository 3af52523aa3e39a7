//! Passes one call on, frame by frame in both directions.
//!
//! Nothing is buffered, so nothing can be retried here: callers retry. When a caller goes, its bodies are dropped,
//! which resets the stream to the service.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use http_body::Frame;
use tonic::Status;
use tower::ServiceExt;

use crate::routing::Upstreams;
use crate::upstream::Upstream;

pub(crate) async fn call(State(upstreams): State<Arc<Upstreams>>, request: Request) -> Response {
    let path = request.uri().path();
    let Some(upstream) = upstreams.route(path, request.headers()) else {
        return Status::unimplemented(format!("this co-operative has no service for {path}")).into_http();
    };
    match upstream.channel.clone().oneshot(request.map(tonic::body::Body::new)).await {
        Ok(response) => response.map(|body| Body::new(Answer { body, upstream: upstream.clone() })),
        Err(error) => upstream.failed(&error).into_http(),
    }
}

/// A service's answer. If it breaks off, it ends with a status that names the service.
struct Answer {
    body: tonic::body::Body,
    upstream: Arc<Upstream>,
}

impl http_body::Body for Answer {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            Ok(frame.unwrap_or_else(|error| {
                self.body = tonic::body::Body::empty();
                Frame::trailers(self.upstream.failed(&error).into_http::<()>().into_parts().0.headers)
            }))
        }))
    }

    /// A refusal is one frame of headers, which must also end the stream.
    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
