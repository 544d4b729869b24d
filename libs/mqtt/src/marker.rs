//! Keeps a TCP socket's send buffer short, and sets the mark of its packets.
//!
//! The kernel marks a packet when it sends it, not when its bytes are written. So the mark may
//! change only after [`Marker::drained`]. A retransmission still takes the mark of its own moment.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU8, Ordering};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::{SockRef, Socket};
use tokio::net::TcpStream;

use crate::{Class, Lane};

/// A second handle on a socket, which stays open until this is dropped too.
pub struct Marker {
    socket: Socket,
    is_on: bool,
    is_ipv6: bool,
    tos: AtomicU8,
}

impl Marker {
    /// Unless it `is_on`, packets keep the mark that they have.
    pub fn new(stream: &impl AsFd, is_on: bool) -> io::Result<Self> {
        let socket = SockRef::from(stream).try_clone()?;
        socket.set_tcp_nodelay(true)?;
        // Writable then means that nothing is unsent. A backlog in the kernel cannot be reordered.
        #[cfg(target_os = "linux")]
        socket.set_tcp_notsent_lowat(1)?;
        // An IPv6 socket with an IPv4 peer sends IPv4 packets.
        let address = socket.local_addr()?.as_socket();
        let is_ipv6 = address.is_some_and(|address| address.ip().to_canonical().is_ipv6());
        let tos = if is_ipv6 { socket.tclass_v6()? } else { socket.tos_v4()? };
        Ok(Self { socket, is_on, is_ipv6, tos: AtomicU8::new(tos as u8) })
    }

    /// Whether a message of this lane can be written without a change of mark.
    pub fn suits(&self, lane: Lane) -> bool {
        !self.is_on || self.tos_for(lane) == self.tos.load(Ordering::Relaxed)
    }

    /// Waits until all that was written has been sent.
    pub async fn drained(&self) -> io::Result<()> {
        let mut watched = [PollFd::new(self.socket.as_fd(), PollFlags::POLLOUT)];
        if poll(&mut watched, PollTimeout::ZERO) == Ok(1) {
            return Ok(());
        }
        // A new handle, since tokio remembers a socket as writable until a write fails.
        TcpStream::from_std(self.socket.try_clone()?.into())?.writable().await
    }

    pub fn mark(&self, lane: Lane) -> io::Result<()> {
        if self.suits(lane) {
            return Ok(());
        }
        let tos = self.tos_for(lane);
        self.tos.store(tos, Ordering::Relaxed);
        let set = if self.is_ipv6 { Socket::set_tclass_v6 } else { Socket::set_tos_v4 };
        set(&self.socket, tos.into())
    }

    fn tos_for(&self, lane: Lane) -> u8 {
        lane.class().unwrap_or(Class::Routine).tos(self.tos.load(Ordering::Relaxed))
    }
}
