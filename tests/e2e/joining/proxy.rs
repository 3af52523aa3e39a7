//! An HTTP proxy on loopback that tunnels to one gateway, for one password, and counts its tunnels.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub(super) const PASSWORD: &str = "s%40cret";
const AUTHORIZATION: &str = "Proxy-Authorization: Basic YWRhOnNAY3JldA==";

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub(super) fn to(gateway_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), tunnels: Arc::default() };
        let (gateway, tunnels) = (gateway_url.trim_start_matches("https://").to_owned(), proxy.tunnels.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (gateway, tunnels) = (gateway.clone(), tunnels.clone());
                thread::spawn(move || serve(&client, &gateway, &tunnels));
            }
        });
        proxy
    }

    pub(super) fn url(&self, password: &str) -> String {
        format!("http://ada:{password}@{}", self.address)
    }

    pub(super) fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

fn serve(mut client: &TcpStream, gateway: &str, tunnels: &AtomicUsize) -> io::Result<()> {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if !head.iter().any(|line| line == AUTHORIZATION) {
        return client.write_all(b"HTTP/1.1 407 Who\r\n\r\n");
    }
    if head[0] != format!("CONNECT {gateway} HTTP/1.1") {
        return client.write_all(b"HTTP/1.1 403 No\r\n\r\n");
    }
    let server = TcpStream::connect(gateway)?;
    tunnels.fetch_add(1, Ordering::SeqCst);
    client.write_all(b"HTTP/1.1 200 OK\r\nVia: test\r\n\r\n")?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(client, &server));
        pump(&server, client);
    });
    Ok(())
}
