//! The page in headless Chromium, which is found on `PATH` or named by `CHROMIUM`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;
use std::{env, thread};

use crate::{GAUDI, TRAFFIC, between, fitted, page_with_markup, report, row};

const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server";

/// What the browser made of a page.
#[derive(Debug)]
struct Visit {
    dom: String,
    /// Script errors, bad SVG attributes, and whatever the page's policy blocked.
    console: Vec<String>,
    /// What it asked the server for, besides the page.
    requests: Vec<String>,
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

/// Serves `page` for every path, and sends the paths that were asked for.
fn serve(page: &str) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, paths)) =
        (format!("http://{}/", listener.local_addr().unwrap()), mpsc::channel());
    let response = format!("HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}");
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            if let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) {
                let _ = sender.send(path.to_owned());
                let _ = stream.write_all(response.as_bytes());
            }
        }
    });
    (url, paths)
}

fn visit(page: &str) -> Visit {
    let ((url, paths), profile) = (serve(page), tempfile::tempdir().unwrap());
    let output = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(QUIET.split_whitespace())
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(["--enable-logging=stderr", "--timeout=60000", "--dump-dom", &url])
        .output()
        .expect("install chromium, or name it in CHROMIUM");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    Visit {
        dom: String::from_utf8(output.stdout).unwrap(),
        console: log.lines().filter(|line| line.contains(":CONSOLE")).map(String::from).collect(),
        requests: paths.try_iter().filter(|path| path != "/").collect(),
    }
}

impl Visit {
    fn figures(&self) -> usize {
        let is_drawn = |figure: &&&str| {
            figure.contains("</title></rect>") || figure.contains("</title></circle>")
        };
        between(&self.dom, "<figure>", "</figure>").iter().filter(is_drawn).count()
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert!(
            self.console.is_empty() && self.requests.is_empty(),
            "{:?} {:?}",
            self.console,
            self.requests
        );
    }
}

#[test]
#[ignore = "needs chromium"]
fn the_page_shows_its_figures_with_no_error_and_no_request() {
    let page =
        report(&fitted(&format!("{GAUDI} --max-graphs 40")), &format!("fitted.yaml {TRAFFIC}"));
    let seen = visit(&page);
    seen.assert_quiet();
    assert_eq!(seen.figures(), 5);
    assert_eq!(row(&seen.dom, "Graphs")[0], "40");
    // With this policy, a request to any other server is an error in the console.
    assert!(seen.dom.contains("content=\"default-src 'none';"));
}

#[test]
#[ignore = "needs chromium"]
fn markup_in_names_and_settings_makes_no_element() {
    let seen = visit(&page_with_markup());
    seen.assert_quiet();
    assert_eq!(seen.figures(), 2);
    assert!(seen.dom.contains("<th scope=\"col\">&lt;script&gt;alert(1)"));
}

#[test]
#[ignore = "needs chromium"]
fn each_check_fails_on_a_broken_page() {
    let page = report(&fitted("--runner vllm"), &format!("fitted.yaml {TRAFFIC}"));
    let with_image = page.replace("<header>", "<header><img src=\"/pixel.png\">");

    let blocked = visit(&with_image.replacen("width=\"", "width=\"NaN", 1));
    for cause in ["Content Security Policy", "<rect> attribute width"] {
        assert!(blocked.console.iter().any(|line| line.contains(cause)), "{:?}", blocked.console);
    }
    let undrawn = between(&page, "<svg", "</svg>")
        .iter()
        .fold(with_image, |page, svg| page.replace(svg, ">"));
    let unguarded = visit(&undrawn.replace("Content-Security-Policy", ""));
    assert_eq!(unguarded.requests, ["/pixel.png"]);
    assert_eq!(unguarded.figures(), 0);
}
