//! A web server that remembers who came and what they asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// The value of a header, or nothing.
    pub fn header(&self, name: &str) -> &str {
        let found = self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value)
    }

    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let first = line(stream)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap(), words.next().unwrap_or_default());
        let mut request = Self { method, target, headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = line(stream)?.split_once(':') {
            request.headers.push((name.into(), value.trim().into()));
        }
        let length = request.header("content-length").parse().unwrap_or(0);
        stream.take(length).read_to_end(&mut request.body)?;
        let mut more = request.header("transfer-encoding") == "chunked";
        while more {
            let length = u64::from_str_radix(&line(stream)?, 16).map_err(io::Error::other)?;
            more = stream.take(length).read_to_end(&mut request.body)? > 0;
            line(stream)?;
        }
        Ok(request)
    }
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

/// Runs `serve` on a thread for each connection to `address`.
pub fn listen(address: (&str, u16), serve: impl Fn(TcpStream) + Send + Sync + 'static) {
    let (listener, serve) = (TcpListener::bind(address).unwrap(), Arc::new(serve));
    thread::spawn(move || {
        for client in listener.incoming() {
            let serve = Arc::clone(&serve);
            thread::spawn(move || serve(client.unwrap()));
        }
    });
}

type Responder = dyn Fn(&Request) -> Vec<u8> + Send + Sync;

#[derive(Clone)]
pub struct Server {
    connections: Arc<AtomicUsize>,
    requests: Arc<Mutex<Vec<Request>>>,
    respond: Arc<Responder>,
}

impl Server {
    /// Serves ports 80 and 443 of `address`.
    pub fn start(
        address: &str, tls: Arc<ServerConfig>,
        respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let (connections, requests) = Default::default();
        let server = Self { connections, requests, respond: Arc::new(respond) };
        let (plain, secure) = (server.clone(), server.clone());
        listen((address, 80), move |client| _ = plain.converse(client));
        listen((address, 443), move |client| {
            let session = ServerConnection::new(Arc::clone(&tls)).unwrap();
            _ = secure.converse(StreamOwned::new(session, client));
        });
        server
    }

    fn converse(&self, client: impl Read + Write) -> io::Result<()> {
        self.connections.fetch_add(1, Ordering::SeqCst);
        let mut client = BufReader::new(client);
        loop {
            let request = Request::read(&mut client)?;
            let response = (self.respond)(&request);
            self.requests.lock().unwrap().push(request);
            client.get_mut().write_all(&response)?;
            // Whatever protocol was asked for, it is an echo.
            while response.starts_with(b"HTTP/1.1 101") {
                let said = line(&mut client)?;
                writeln!(client.get_mut(), "{said}")?;
            }
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The value of one header in each request so far.
    pub fn header(&self, name: &str) -> Vec<String> {
        self.requests().iter().map(|request| request.header(name).into()).collect()
    }
}

/// A response; `head` is its status and any headers.
pub fn response(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn ok(body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", body)
}

/// Serves the files beneath `root`.
pub fn files(root: PathBuf) -> impl Fn(&Request) -> Vec<u8> {
    move |request| {
        let path = root.join(&request.target[1..]);
        match (fs::read(&path), fs::read(path.join("index.html"))) {
            (Ok(content), _) => ok(content),
            (_, Ok(page)) => response("200 OK\r\nContent-Type: text/html", page),
            _ => response("404 Not Found", ""),
        }
    }
}

/// Serves the repositories beneath `root` to anyone, for reading and writing.
pub fn git(root: PathBuf) -> impl Fn(&Request) -> Vec<u8> {
    move |request| {
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let mut backend = Command::new("git");
        backend.arg("http-backend").env("GIT_PROJECT_ROOT", &root).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "anyone"),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", request.header("content-type")),
        ]);
        let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        backend.stdin.take().unwrap().write_all(&request.body).unwrap();
        let output = backend.wait_with_output().unwrap().stdout;
        let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        response(
            &format!("200 OK\r\n{}", str::from_utf8(&output[..end]).unwrap()),
            &output[end + 4..],
        )
    }
}
