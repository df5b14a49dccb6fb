//! `flowlock console`.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use clap::Args;
use miette::{IntoDiagnostic, Result, WrapErr, miette};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::options::OperatorOptions;
use super::terminal;
use crate::console::{self, Token, Tokens};

/// For the answers that are on their way when it is told to stop.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Console {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// A file with a token that opens /metrics and nothing else, for Prometheus
    #[arg(long, value_name = "FILE")]
    metrics_token_file: Option<PathBuf>,
    #[command(flatten)]
    options: OperatorOptions,
}

impl Console {
    pub fn run(self) -> Result<ExitCode> {
        let (token, token_text) = Token::random().into_diagnostic()?;
        let tokens = Tokens {
            operator: token,
            scraper: (self.metrics_token_file.as_deref().map(read_token)).transpose()?,
        };
        let port = self.port.unwrap_or_default();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            let help = "leave `--port` out to take any that is free";
            miette!(help = help, "cannot listen on port {port}: {error}")
        })?;
        let router = console::router(self.options.open(true)?, tokens);
        // A browser sends the fragment to no server, and puts it in no `Referer`.
        let address = listener.local_addr().into_diagnostic()?;
        let url = format!("http://{address}/#token={token_text}");
        let announce = || match self.options.json {
            true => terminal::json(&json!({"url": url, "address": address, "token": token_text})),
            false => {
                eprintln!("Whoever has this address can reveal withheld data. Ctrl-C stops it.");
                terminal::line(&url)
            }
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        // Dropping it waits for a landing that has begun.
        let runtime = runtime.enable_all().build().into_diagnostic()?;
        runtime.block_on(async {
            let stop = stop_signal().into_diagnostic()?;
            announce()?;
            serve(listener, router, stop).await.into_diagnostic()
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read_token(file: &Path) -> Result<Token> {
    let text = std::fs::read_to_string(file).into_diagnostic();
    (text.and_then(|text| text.parse().map_err(|error| miette!("{error}"))))
        .wrap_err_with(|| format!("cannot take a token from `{}`", file.display()))
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

async fn serve(listener: TcpListener, router: Router, stop: impl Future) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (drain, draining) = tokio::sync::oneshot::channel::<()>();
    let server = axum::serve(tokio::net::TcpListener::from_std(listener)?, router)
        .with_graceful_shutdown(async { drop(draining.await) });
    let server = tokio::spawn(server.into_future());
    stop.await;
    drop(drain);
    let _ = tokio::time::timeout(GRACE, server).await;
    Ok(())
}
