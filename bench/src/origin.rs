//! A web server on the benchmark's own loopback, which answers everything with a gibibyte.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

pub const ADDRESS: &str = "127.0.0.1:8080";

/// Serves until the benchmark ends.
pub fn start() -> io::Result<()> {
    let listener = TcpListener::bind(ADDRESS)?;
    thread::spawn(move || listener.incoming().for_each(|client| drop(client.and_then(send))));
    Ok(())
}

fn send(mut client: TcpStream) -> io::Result<()> {
    BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 1 << 30)?;
    let mebibyte = vec![b'x'; 1 << 20];
    (0..1024).try_for_each(|_| client.write_all(&mebibyte))
}
