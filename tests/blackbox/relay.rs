//! Stands between the agent and a real server, and fails on request.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Up,
    /// Takes each connection, and never answers.
    Slow,
    /// Answers 503 in plain HTTP, and echoes the request.
    Failing,
}

pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    mode: Mode,
    open: Vec<TcpStream>,
    /// The first bytes of each connection.
    requests: Vec<String>,
}

impl Relay {
    pub fn start(server: SocketAddr, mode: Mode) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { mode, open: Vec::new(), requests: Vec::new() }));
        let relay = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(client, server, &state));
            }
        });
        relay
    }

    /// Also cuts the connections that are open.
    pub fn set(&self, mode: Mode) {
        let mut state = self.state.lock().unwrap();
        state.mode = mode;
        state.open.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn serve(mut client: TcpStream, server: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let mut request = vec![0; 16 * 1024];
    let length = client.read(&mut request)?;
    let request = &request[..length];
    let mode = {
        let mut state = state.lock().unwrap();
        state.requests.push(String::from_utf8_lossy(request).into_owned());
        state.open.push(client.try_clone()?);
        state.mode
    };
    match mode {
        Mode::Slow => Ok(()),
        Mode::Failing => {
            write!(client, "HTTP/1.1 503 Service Unavailable\r\ncontent-length: {length}\r\n\r\n")?;
            client.write_all(request)
        }
        Mode::Up => {
            let mut server = TcpStream::connect(server)?;
            server.write_all(request)?;
            let (from, to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || pipe(from, to));
            pipe(server, client)
        }
    }
}

fn pipe(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    let _ = io::copy(&mut from, &mut to);
    to.shutdown(Shutdown::Both)
}
