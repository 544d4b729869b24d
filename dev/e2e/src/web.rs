//! An HTTP service for a job to call.

use anyhow::Result;
use axum::Router;
use axum::serve::ListenerExt;
use tokio::runtime::{Builder, Runtime};

/// It serves on loopback, from a thread of its own.
pub struct WebService {
    /// With no slash at the end.
    pub url: String,
    _runtime: Runtime,
}

impl WebService {
    pub fn start(routes: Router) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (socket, _entered) = (tokio::net::TcpSocket::new_v4()?, runtime.enter());
        socket.bind(([127, 0, 0, 1], 0).into())?;
        // A job opens hundreds of connections at once.
        let listener = socket.listen(4096)?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, _runtime: runtime })
    }
}
