//! An HTTP server on loopback that records what it is sent.

use super::wait::{PATIENCE, wait_until};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets each request as text, and the connection.
    pub fn start(answer: impl Fn(&str, TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                stream.set_read_timeout(Some(PATIENCE)).unwrap();
                let requests = requests.clone();
                let answer = answer.clone();
                std::thread::spawn(move || {
                    let request = read_request(&stream);
                    requests.lock().unwrap().push(request.clone());
                    answer(&request, stream);
                });
            }
        });
        server
    }

    /// Gives every request the same answer.
    pub fn saying(status: u16, body: &'static str) -> Self {
        Self::start(move |_, stream| respond(stream, status, body))
    }

    /// Answers nobody until `count` requests have come.
    pub fn barrier(count: usize) -> Self {
        let arrived = AtomicUsize::new(0);
        Self::start(move |_, stream| {
            arrived.fetch_add(1, Ordering::SeqCst);
            wait_until("all requests have come", || {
                arrived.load(Ordering::SeqCst) >= count
            });
            respond(stream, 200, "");
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A line of shell that sends one request and prints the answer. It has no single quotes.
    pub fn get_command(&self) -> String {
        let get = format!("r.urlopen(sys.argv[1], timeout={})", PATIENCE.as_secs());
        let script = format!("import sys, urllib.request as r; print({get}.read().decode())");
        format!("python3 -c \"{script}\" {}", self.url())
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn read_request(stream: impl Read) -> String {
    let mut reader = BufReader::new(stream);
    let mut text = String::new();
    // The head ends with a line that is only "\r\n".
    while reader.read_line(&mut text).is_ok_and(|read| read > 2) {}
    let length = text
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    _ = reader.take(length.unwrap_or(0)).read_to_string(&mut text);
    text
}

pub fn respond(mut stream: impl Write, status: u16, body: &str) {
    _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}
