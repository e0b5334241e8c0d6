//! A loopback proxy between workers and servers, which mistreats requests on demand.

use std::io::{BufRead, BufReader, Error, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use opwatch_model::protocol::{LogEnds, PROTOCOL};

use crate::harness::Service;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trick {
    /// The server gets half of an upload.
    CutUpload,
    /// The server stores an upload, and the worker doesn't hear so.
    CutReceipt,
    /// The server leases a job, and the worker doesn't hear so.
    CutLease,
    /// The worker is told that its upload failed, and the server gets it late.
    DelayUpload,
    /// The server gets an upload three times at once, and an old one again.
    RepeatUpload,
    /// The worker seems to speak another protocol.
    OtherVersion,
}

#[derive(Default)]
struct State {
    servers: Vec<String>,
    /// Played on the next request that it suits.
    trick: Option<Trick>,
    uploads: Vec<Vec<u8>>,
    renewal: Option<LogEnds>,
}

pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let (url, weak) = (format!("http://{}", listener.local_addr().unwrap()), Arc::downgrade(&state));
        std::thread::spawn(move || {
            for (client, state) in
                listener.incoming().flatten().map_while(|client| Some((client, Weak::upgrade(&weak)?)))
            {
                std::thread::spawn(move || relay(client, &state));
            }
        });
        Self { url, state }
    }

    /// Each request goes to any one of these. With none, connections are dropped.
    pub fn point_at(&self, servers: &[&Service]) {
        self.state.lock().unwrap().servers = servers.iter().map(|server| server.url.replace("http://", "")).collect();
    }

    pub fn arm(&self, trick: Trick) {
        self.state.lock().unwrap().trick = Some(trick);
    }

    /// The logs that came with the last renewal of a lease.
    pub fn logs(&self) -> Option<LogEnds> {
        self.state.lock().unwrap().renewal.clone()
    }

    pub fn is_armed(&self) -> bool {
        self.state.lock().unwrap().trick.is_some()
    }
}

/// Reads one request, and marks it as the last of its connection.
fn read_request(client: &TcpStream) -> Result<(String, Vec<u8>)> {
    let (mut reader, mut head, mut length) = (BufReader::new(client), String::new(), 0);
    for line in reader.by_ref().lines() {
        let line = line?;
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        }
        head += &format!("{line}\r\n");
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok((head + "Connection: close\r\n\r\n", body))
}

fn send(state: &Mutex<State>, request: &[u8]) -> Result<TcpStream> {
    let state = state.lock().unwrap();
    let mut server = TcpStream::connect(fastrand::choice(&state.servers).ok_or(Error::other("no server"))?)?;
    server.write_all(request)?;
    Ok(server)
}

fn exchange(state: &Mutex<State>, request: &[u8]) -> Result<Vec<u8>> {
    let mut reply = Vec::new();
    send(state, request)?.read_to_end(&mut reply)?;
    Ok(reply)
}

fn relay(mut client: TcpStream, state: &Mutex<State>) -> Result<()> {
    let (head, mut body) = read_request(&client)?;
    let take = |suited: &[Trick]| state.lock().unwrap().trick.take_if(|trick| suited.contains(trick));
    let is_lease = head.contains("/lease HTTP/");
    if is_lease && take(&[Trick::OtherVersion]).is_some() {
        body = format!(r#"{{"protocol": {}, "worker": {{}}}}"#, PROTOCOL + 1)
            .bytes()
            .chain(std::iter::repeat(b' '))
            .take(body.len())
            .collect();
    }
    if head.contains("/renew HTTP/") {
        state.lock().unwrap().renewal = serde_json::from_slice(&body).ok();
    }
    let request = [head.as_bytes(), &body].concat();
    if !head.contains("/result HTTP/") {
        let reply = exchange(state, &request)?;
        let cut =
            is_lease && String::from_utf8_lossy(&reply).contains("\"lease\":") && take(&[Trick::CutLease]).is_some();
        return if cut { Ok(()) } else { client.write_all(&reply) };
    }
    state.lock().unwrap().uploads.push(request.clone());
    match take(&[Trick::CutUpload, Trick::CutReceipt, Trick::DelayUpload, Trick::RepeatUpload]) {
        Some(Trick::CutUpload) => send(state, &request[..head.len() + body.len() / 2]).map(drop),
        Some(Trick::CutReceipt) => exchange(state, &request).map(drop),
        Some(Trick::DelayUpload) => {
            drop(client);
            std::thread::sleep(Duration::from_millis(fastrand::u64(500..4000)));
            exchange(state, &request).map(drop)
        }
        Some(Trick::RepeatUpload) => {
            let old = fastrand::choice(&state.lock().unwrap().uploads).cloned().unwrap_or_default();
            std::thread::scope(|scope| {
                for copy in [&request, &request, &old] {
                    scope.spawn(|| exchange(state, copy));
                }
                client.write_all(&exchange(state, &request)?)
            })
        }
        _ => client.write_all(&exchange(state, &request)?),
    }
}
