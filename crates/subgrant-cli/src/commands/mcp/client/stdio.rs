//! The one client that started us, on standard input and output.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Outlet;
use crate::commands::mcp::Proxy;
use crate::commands::mcp::link::{Link, Party};
use crate::commands::mcp::message::{Fault, MAX_CLIENT_BYTES, Message, read_line};
use crate::failure::{Failure, Result};

pub(in crate::commands::mcp) fn serve(proxy: &Arc<Proxy>) -> Result {
    let (link, quit) =
        (Link::open(proxy, Party::Stdio).map_err(Failure::usage)?, proxy.quit.clone());
    link.spawn(move |link| {
        let read = catch_unwind(AssertUnwindSafe(|| read_all(link)));
        let _ = quit.send(read.unwrap_or(Err(Failure::silent(1))));
    });
    Ok(())
}

fn read_all(link: &Arc<Link>) -> Result {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    loop {
        match read_line(&mut input, MAX_CLIENT_BYTES) {
            Ok(None) => break,
            Ok(Some(line)) if line.trim_ascii().is_empty() => {}
            Ok(Some(line)) => match Message::read(line) {
                Ok(message) => _ = link.take(message, Outlet::Stdout),
                Err(fault) => Outlet::Stdout.answer(fault.text()),
            },
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                Outlet::Stdout.answer(Fault::too_large().text());
                input.skip_until(b'\n')?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    link.drain();
    Ok(())
}
