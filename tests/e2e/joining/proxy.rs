//! An HTTP proxy on loopback that tunnels to one gateway, for one password, and counts its tunnels. It can be cut.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

pub(super) const PASSWORD: &str = "s%40cret";
const AUTHORIZATION: &str = "Proxy-Authorization: Basic YWRhOnNAY3JldA==";

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    tunnels: Arc<AtomicUsize>,
    cut: Arc<AtomicBool>,
}

impl Proxy {
    pub(super) fn to(gateway_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), tunnels: Arc::default(), cut: Arc::default() };
        let (gateway, tunnels) = (gateway_url.trim_start_matches("https://").to_owned(), proxy.tunnels.clone());
        let cut = proxy.cut.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (gateway, tunnels, cut) = (gateway.clone(), tunnels.clone(), cut.clone());
                thread::spawn(move || serve(&client, &gateway, &tunnels, &cut));
            }
        });
        proxy
    }

    pub(super) fn url(&self, password: &str) -> String {
        format!("http://ada:{password}@{}", self.address)
    }

    /// As behind a cut cable, connections then stay open and nothing arrives, not even their end.
    pub(super) fn set_cut(&self, cut: bool) {
        self.cut.store(cut, Ordering::SeqCst);
    }

    pub(super) fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

fn serve(mut client: &TcpStream, gateway: &str, tunnels: &AtomicUsize, cut: &AtomicBool) -> io::Result<()> {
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
        let mut buffer = [0; 16384];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            while cut.load(Ordering::SeqCst) {
                thread::sleep(std::time::Duration::from_millis(50));
            }
            if count == 0 || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(client, &server));
        pump(&server, client);
    });
    Ok(())
}
