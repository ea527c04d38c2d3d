//! Serves the latest look to Prometheus. A scrape reads nothing from NVML, and cannot hold up sampling.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use vramtrace_text::exposition::CONTENT_TYPE;

use crate::{Look, metrics};

const WORKERS: usize = 4;
const CLIENT_TIME: Duration = Duration::from_secs(3);
const MAX_REQUEST_BYTES: u64 = 16 << 10;
/// Readings that are this much later than due are not served.
const GRACE: Duration = Duration::from_secs(10);

type Published = (Instant, Arc<Look>);

#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    latest: Arc<Mutex<Option<Published>>>,
    max_age: Duration,
}

impl Server {
    pub fn start(address: &str, interval: Duration) -> io::Result<Self> {
        let whole = match address {
            port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
            port if port.starts_with(':') => format!("0.0.0.0{port}"),
            whole => whole.to_owned(),
        };
        let listener = Arc::new(TcpListener::bind(whole)?);
        let server =
            Self { address: listener.local_addr()?, latest: Arc::default(), max_age: interval + GRACE };
        for _ in 0..WORKERS {
            let (listener, server) = (listener.clone(), server.clone());
            std::thread::spawn(move || {
                for connection in listener.incoming() {
                    match connection {
                        // A client's trouble is its own.
                        Ok(connection) => _ = server.answer(&connection),
                        Err(_) => std::thread::sleep(CLIENT_TIME),
                    }
                }
            });
        }
        Ok(server)
    }

    pub fn publish(&self, look: Look) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), Arc::new(look)));
    }

    fn answer(&self, mut connection: &TcpStream) -> io::Result<()> {
        connection.set_write_timeout(Some(CLIENT_TIME))?;
        let mut lines =
            BufReader::new(Deadline(connection, Instant::now() + CLIENT_TIME).take(MAX_REQUEST_BYTES))
                .lines();
        let request = lines.next().transpose()?.unwrap_or_default();
        // Closing with the headers unread would reset the connection.
        while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
        let (status, body) = match *request.split([' ', '?']).collect::<Vec<_>>() {
            ["GET" | "HEAD", "/metrics", ..] => ("200 OK", self.metrics()),
            _ => ("404 Not Found", "The metrics are at /metrics.\n".to_owned()),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        connection
            .write_all([&*head, if request.starts_with("HEAD") { "" } else { &body }].concat().as_bytes())
    }

    fn metrics(&self) -> String {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let fresh = latest.filter(|(taken, _)| taken.elapsed() <= self.max_age).map(|(_, look)| look);
        metrics::text(
            fresh.as_deref(),
            std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim(),
        )
    }
}

/// Bounds a whole request, however slowly it is sent.
struct Deadline<'a>(&'a TcpStream, Instant);

impl Read for Deadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is refused, which ends the request.
        self.0.set_read_timeout(Some(self.1.saturating_duration_since(Instant::now())))?;
        self.0.read(buffer)
    }
}
