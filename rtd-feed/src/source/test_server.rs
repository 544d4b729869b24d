//! A loopback HTTP server that plays a script, for tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

pub(crate) struct TestServer {
    /// `127.0.0.1:port`
    pub address: String,
    requests: Receiver<String>,
}

pub(crate) enum Reply {
    /// Sends these bytes and closes the connection.
    Close(Vec<u8>),
    /// Sends these bytes and then nothing, until the client gives up.
    Hang(Vec<u8>),
}

impl Reply {
    /// `head` is the status and any header lines.
    pub fn new(head: &str, body: &[u8]) -> Self {
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        Self::Close([head.as_bytes(), body].concat())
    }
}

impl TestServer {
    /// Gives each request the next reply, then stops listening.
    pub fn start(replies: impl IntoIterator<Item = Reply> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (record, requests) = channel();
        std::thread::spawn(move || {
            for reply in replies {
                let mut stream = listener.accept().unwrap().0;
                let _ = record.send(read_request(BufReader::new(&stream)));
                let (Reply::Close(bytes) | Reply::Hang(bytes)) = &reply;
                let _ = stream.write_all(bytes);
                if matches!(reply, Reply::Hang(_)) {
                    let _ = stream.read(&mut [0]);
                }
            }
        });
        Self { address, requests }
    }

    pub fn url(&self) -> String {
        format!("http://{}/feed", self.address)
    }

    /// The lines of the next request's head, and then its body.
    pub fn request(&self) -> String {
        self.requests.recv().unwrap()
    }
}

fn read_request(mut input: impl BufRead) -> String {
    let lines = input.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut request = head.join("\n") + "\n";
    let _ = input.take(length.unwrap_or(0)).read_to_string(&mut request);
    request
}
