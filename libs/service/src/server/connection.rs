//! One client's connection, which is served until its place lapses.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::places::Place;
use super::{Limits, Peer, Protocol};

/// A request's line and headers, and all that a gRPC client has sent and we have not read.
const REQUEST_BYTES: u32 = 64 * 1024;
const CALLS_PER_CONNECTION: u32 = 64;
/// For a call that crosses the notice that the connection is closing.
const LAST_CALLS: Duration = Duration::from_secs(1);

pub(super) struct Client {
    pub peer: SocketAddr,
    pub place: Arc<Place>,
    pub routes: Router,
    pub limits: Limits,
}

impl Client {
    /// A connection that breaks is the client's business, and is not logged.
    pub async fn serve(self, protocol: Protocol, stream: TcpStream) {
        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(Peer(self.peer));
            // A gRPC call that takes time is waiting for the rest of its request.
            if protocol == Protocol::Http {
                self.place.pause();
            }
            let (answer, place) = (routes.call(request), Arc::downgrade(&self.place));
            async move {
                let response = answer.await;
                place.upgrade().inspect(|place| place.restart());
                response
            }
        });
        let lapsed = self.place.lapsed(self.limits.patience);
        match protocol {
            Protocol::Http => {
                let stream = Watched { stream, place: Arc::downgrade(&self.place) };
                let connection = http1::Builder::new()
                    .max_buf_size(REQUEST_BYTES as usize)
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades();
                tokio::select! { _ = connection => {}, () = lapsed => {} }
            }
            Protocol::Grpc => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder
                    .max_concurrent_streams(CALLS_PER_CONNECTION)
                    .initial_connection_window_size(REQUEST_BYTES);
                let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
                tokio::select! { _ = &mut connection => return, () = lapsed => {} }
                connection.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(LAST_CALLS, connection).await;
            }
        }
    }
}

/// Tells the place whenever the client has made room for more of its reply. A WebSocket keeps the
/// stream, and not the place.
struct Watched {
    stream: TcpStream,
    place: Weak<Place>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        if let (Poll::Ready(Ok(_)), Some(place)) = (&written, self.place.upgrade()) {
            place.note_progress();
        }
        written
    }

    /// Otherwise hyper copies each reply, and the copy would not count as waiting.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
