//! The one server behind every HTTP and gRPC listener.
//!
//! Whatever its clients do, it holds a bounded number of connections and of bytes that wait to be
//! sent, and none of them for a client that has stalled. docs/operations.md lists the limits.

mod connection;
mod host;
mod places;
mod replies;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use socket2::{Domain, Socket, Type};

pub use host::{host_name, is_loopback_host, only_for_hosts};
use places::Places;

/// What the kernel holds can no longer be replaced by something newer. Left alone, it would hold
/// megabytes for each stalled client.
const SEND_BUFFER_BYTES: usize = 64 * 1024;
/// Enough for every client of the map to come back at once after a restart.
const BACKLOG: i32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The address of a request's client, among its extensions.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub SocketAddr);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1. A connection that becomes a WebSocket leaves these limits for its route's own.
    Http,
    /// Calls that are answered at once, over HTTP/2.
    Grpc,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Past this many, the connection that has been quiet for longest makes room for a new one.
    pub connections: usize,
    /// How long a client may take over a request, stay idle, or read nothing of its reply.
    pub patience: Duration,
    /// How long a route may take to answer.
    pub answer_time: Duration,
    /// While this much waits to be sent, a further large reply is refused.
    pub reply_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 128,
            patience: Duration::from_secs(10),
            answer_time: Duration::from_secs(60),
            reply_bytes: 32 << 20,
        }
    }
}

/// A bound socket, whose clients wait until it is served.
pub struct Listener {
    socket: std::net::TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_keepalive(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let socket = std::net::TcpListener::from(socket);
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Binds the address that `setting` has `given`, or else `default_port` on loopback. Somebody
    /// relies on an address that was asked for, so only the default gives way to a free port.
    pub fn for_setting(
        setting: &str,
        given: Option<SocketAddr>,
        default_port: u16,
    ) -> anyhow::Result<Self> {
        let address = given.unwrap_or((Ipv4Addr::LOCALHOST, default_port).into());
        match Self::bind(address) {
            Err(error) if given.is_none() && error.kind() == io::ErrorKind::AddrInUse => {
                tracing::info!("port {default_port} is taken; {setting} can fix another");
                Self::bind((Ipv4Addr::LOCALHOST, 0).into())
            }
            bound => bound,
        }
        .map_err(|error| anyhow::anyhow!("{setting}: cannot listen on {address}: {error}"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves `routes` for as long as the runtime lives.
    pub async fn serve(self, protocol: Protocol, limits: Limits, routes: Router) {
        let socket = match tokio::net::TcpListener::from_std(self.socket) {
            Ok(socket) => socket,
            Err(error) => return tracing::error!("cannot serve {}: {error}", self.address),
        };
        let routes = match protocol {
            Protocol::Http => replies::bounded(routes, limits),
            Protocol::Grpc => routes,
        };
        // Most of the descriptors stay for the stage's own work, however few there are.
        let places = Places::new(limits.connections.min(open_files_allowed() / 8).max(1));
        loop {
            match socket.accept().await {
                Ok((stream, peer)) => {
                    let (place, routes) = (places.take().await, routes.clone());
                    let client = connection::Client { peer, place, routes, limits };
                    tokio::spawn(client.serve(protocol, stream));
                }
                Err(error) => {
                    tracing::debug!("cannot accept a client of {}: {error}", self.address);
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

/// Raises this process's limit on open files as far as it may, and returns it.
pub fn open_files_allowed() -> usize {
    const USUAL: u64 = 1024;
    rlimit::increase_nofile_limit(u64::MAX).unwrap_or(USUAL).try_into().unwrap_or(usize::MAX)
}
