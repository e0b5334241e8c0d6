//! Metrics, logs, stopping, reloading, retention and the greeting to a mail server.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{SUITE, Service, Toy, blame, eventually, pair, text};

const WAITING: &str = "opwatch_jobs_waiting{project=\"toy\"}";
const RUNNING: &str = "opwatch_jobs_running{project=\"toy\"}";

#[test]
fn a_reload_takes_a_good_config_keeps_the_old_one_otherwise_and_applies_retention() {
    let toy = Toy::new("poll = '1h'");
    let culprit = toy.set("mul", "13");
    let mut command = toy.command(&["up", "--data", "data", "--listen", "127.0.0.1:0", "--log-format", "json"]);
    command
        .env("OPWATCH_LOG", "info,sqlx=error,opwatch::requests=debug")
        .stderr(File::create(toy.path("log")).unwrap());
    let mut up = Service::launch(&mut command).announced();
    let (reader, good) = (toy.token(&["--scope", "read"]), std::fs::read_to_string(toy.path("opwatch.toml")).unwrap());
    let log = || std::fs::read_to_string(toy.path("log")).unwrap();
    up.settle(&culprit);

    let second =
        format!("[[project]]\nname = 'hidden'\nrepo = 'repo'\nprivate = true\nbuild = 'cat ops/* >built'\n{SUITE}");
    for (config, cause) in [
        (good.replace("poll", "pol"), "opwatch.toml:6: unknown field `pol`"),
        (good.clone() + &second.replace("'repo'", "'nowhere'"), "can't use the repository"),
    ] {
        toy.write("opwatch.toml", &config);
        up.send(Signal::SIGHUP);
        eventually("the refusal is logged", || log().contains(cause).then_some(()));
        assert_eq!(up.metric("opwatch_reload_failed"), Some(1));
        assert_eq!(blame(&up.regressions()), [pair("mul", &culprit)]);
    }
    assert!(text(&up.api("/runs/1")["build_log"]).contains("building"));

    let later = toy.set("add", "11");
    toy.write("opwatch.toml", &format!("retention.logs = '1ms'\n{good}{second}"));
    up.send(Signal::SIGHUP);
    up.settle(&later);
    assert_eq!(blame(&up.regressions()), [pair("add", &later), pair("mul", &culprit)]);
    eventually("old logs go", || (up.api("/runs/1")["build_log"] == "").then_some(()));
    assert_eq!(up.metric("opwatch_reload_failed"), Some(0));
    assert_eq!(up.metric("opwatch_regressions_open{project=\"toy\"}"), Some(2));

    let scrape = |token: &str| up.request("/metrics").bearer_auth(token).send().unwrap();
    eventually("the worker serves the new project", || {
        scrape(&reader).text().unwrap().contains("opwatch_runs_total{project=\"hidden\",ending=\"done\"}").then_some(())
    });
    assert_eq!(up.get(&format!("/api/v1/projects/hidden?token={reader}")).0, 400);
    assert!(!up.get("/metrics").1.contains("hidden"));
    assert_eq!(scrape("wrong").status(), 401);

    assert_eq!(up.signal(Signal::SIGTERM), Some(0));
    let lines: Vec<Value> = log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["route"] == "/api/v1/projects/{project}" && line["status"] == 400));
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["message"] == "reloaded the config"));
    assert!(!log().contains(&reader));
}

#[test]
fn on_sigterm_a_worker_finishes_or_hands_back_its_job_and_a_server_its_requests() {
    let toy = Toy::new("");
    toy.hold_builds("");
    let mut server = Service::start(&toy, "server", &["--linger", "600", "--grace", "600"]);
    let token = toy.token(&["--scope", "admin"]);
    let worker =
        |grace| Service::spawn(&toy, &["worker", "--server", &server.url, "--token", &token, "--grace", grace]);
    let queue = || [WAITING, RUNNING].map(|name| server.metric(name).unwrap());
    let building = || eventually("a build starts", || std::fs::remove_file(toy.path("building")).ok());
    eventually("a job waits", || (queue() == [1, 0]).then_some(()));

    let stale = toy.path("opwatch-worker/builds/stale");
    for name in ["fresh", "stale"] {
        toy.write(&format!("opwatch-worker/builds/{name}/record.json"), r#"{"log": "", "clean": true, "bytes": 0}"#);
    }
    for path in [&stale, &stale.join("record.json")] {
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(31 * 86_400)).unwrap();
    }
    for (grace, signal) in [("1", Signal::SIGTERM), ("600", Signal::SIGINT)] {
        let mut worker = worker(grace);
        building();
        assert_eq!(queue(), [0, 1]);
        assert_eq!(worker.signal(signal), Some(0));
        assert_eq!((queue(), &server.api("/queue")["jobs"]["items"][0]["attempts"]), ([1, 0], &Value::from(0)));
    }
    assert!(!stale.exists() && toy.path("opwatch-worker/builds/fresh").exists());

    let mut patient = worker("600");
    building();
    patient.send(Signal::SIGTERM);
    std::fs::remove_file(toy.path("hold")).unwrap();
    assert_eq!(eventually("the worker ends", || patient.ended()).code(), Some(0));
    server.settle("main");
    assert_eq!(server.api("/commits/main")["state"], "done");

    let (address, body) = (server.url.replace("http://", ""), r#"{"good": "good", "bad": "none"}"#);
    let mut slow = TcpStream::connect(&address).unwrap();
    let head = format!(
        "POST /api/v1/projects/toy/bisections HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    slow.write_all(head.as_bytes()).unwrap();
    slow.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    assert_eq!(server.get("/readyz").0, 200);
    server.send(Signal::SIGTERM);
    eventually("it is no longer ready", || (server.get("/readyz").0 == 503).then_some(()));
    assert_eq!((server.get("/healthz").0, server.get("/livez").0), (200, 200));
    server.send(Signal::SIGTERM);
    eventually("the port closes", || TcpStream::connect(&address).err());
    let mut reply = String::new();
    slow.write_all(body.as_bytes()).unwrap();
    slow.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 422") && reply.contains("unknown revision"), "{reply}");
    assert_eq!(eventually("the server ends", || server.ended()).code(), Some(0));
}

#[test]
fn mail_greets_with_a_full_name_or_the_one_in_the_url() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let toy = Toy::new("poll = '1s'\nannounce = { smtp_env = 'TOY_SMTP', from = 'bot@sender.invalid', author = true }");
    let start = |path: &str| {
        toy.set_env("TOY_SMTP", &format!("smtp://{}{path}", listener.local_addr().unwrap()));
        Service::start(&toy, "up", &[])
    };
    // It hangs up after that, so the message is tried again.
    let greeting = || {
        let (mut stream, _) = eventually("mail is sent", || listener.accept().ok());
        stream.write_all(b"220 ready\r\n").ok()?;
        BufReader::new(stream).lines().next()?.ok()
    };
    let up = start("");
    up.settle("main");
    toy.set("mul", "13");
    let (said, own) = (eventually("it greets", greeting), nix::unistd::gethostname().unwrap().into_string().unwrap());
    assert!(said == "EHLO sender.invalid" || (own.contains('.') && said == format!("EHLO {own}")), "{said}");
    drop(up);
    let _up = start("/relay.invalid");
    assert_eq!(eventually("it greets again", greeting), "EHLO relay.invalid");
}
