//! A project that is being served, on either host, and is reached as a user reaches it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const ADMIN_TOKEN: &str = "admin-token-for-the-tests";
/// The tokens of two callers, for tests that tell one caller from another.
pub const ANN: &str = "the-first-token-of-the-tests";
pub const BOB: &str = "the-second-token-of-the-tests";
/// The value of `HOOK_SECRET` in every project.
pub const SECRET: &str = "a $ecret \"of\" the #tests";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Local,
    Aws,
}

pub type Files<'a> = &'a [(&'a str, &'a str)];

pub fn oncue(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oncue"));
    command
        .current_dir(folder)
        .args(arguments)
        .env("ONCUE_ADMIN_TOKEN", ADMIN_TOKEN)
        .env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

pub fn write_files(folder: &Path, files: Files) {
    for (path, text) in files {
        std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.join(path), text).unwrap();
    }
}

pub fn folder_of(files: Files) -> TempDir {
    let folder = tempfile::Builder::new().prefix("oncue").tempdir().unwrap();
    write_files(folder.path(), files);
    folder
}

/// Standard output and standard error together.
pub fn printed(output: &Output) -> String {
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

pub fn emulator(variable: &str) -> String {
    assert!(std::env::var("AWS_ENDPOINT_URL").unwrap().starts_with("http://127.0.0.1:"));
    std::env::var(format!("ONCUE_TEST_{variable}")).expect("run this through tests/emulator")
}

/// An `oncue serve` that is killed when dropped.
pub struct Server {
    pub process: Child,
    pub url: String,
}

impl Server {
    pub fn start(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = oncue(folder, &["serve", ".", "--port", "0", "--json"]);
        command.envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
        ]);
        let mut process =
            command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let errors = BufReader::new(process.stderr.take().unwrap());
        std::thread::spawn(move || {
            for line in errors.lines().map_while(Result::ok) {
                eprintln!("serve: {line}");
            }
        });
        let mut printed =
            serde_json::Deserializer::from_reader(process.stdout.take().unwrap()).into_iter::<Value>();
        let url = printed.next().expect("the server starts").unwrap()["url"].as_str().unwrap().to_owned();
        Self { process, url }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn children(&self) -> Vec<Pid> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let lists: String = tasks
            .filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("children")).ok())
            .collect();
        lists.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let bytes = response.bytes().await?.to_vec();
        Ok(Self { status, headers, json: serde_json::from_slice(&bytes).unwrap_or_default(), bytes })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The run that was accepted.
    #[track_caller]
    pub fn run(&self) -> String {
        assert_eq!(self.status, 202, "{}", self.text());
        self.json["runId"].as_str().unwrap().to_owned()
    }
}

pub struct Site {
    pub host: Host,
    pub project: String,
    pub server: Option<Server>,
    pub http: reqwest::Client,
    folder: TempDir,
}

impl Site {
    /// Each site is a project of its own, so that tests can share a stack.
    pub fn start(host: Host, files: Files) -> Self {
        let mut site = Self::prepare(host, files);
        site.deploy();
        site
    }

    pub fn prepare(host: Host, files: Files) -> Self {
        let project = format!("p{}", uuid::Uuid::new_v4().simple());
        // The emulator closes connections without notice.
        let http = reqwest::Client::builder()
            .pool_max_idle_per_host(if host == Host::Aws { 0 } else { 64 })
            .build()
            .unwrap();
        let site = Self { host, project, server: None, http, folder: folder_of(&[]) };
        site.write(&[("oncue.yaml", "")]);
        site.write(files);
        site.set_secret("HOOK_SECRET", SECRET);
        site
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().to_owned()
    }

    pub fn write(&self, files: Files) {
        write_files(&self.path(), files);
        if let Some((path, text)) = files.iter().find(|(path, _)| *path == "oncue.yaml") {
            write_files(&self.path(), &[(path, &format!("project: {}\n{text}", self.project))]);
        }
    }

    /// Makes the folder's files the live revision.
    pub fn deploy(&mut self) {
        match self.host {
            Host::Local => {
                self.server = None;
                self.server = Some(Server::start(&self.path(), &["--allow-shell"]));
            }
            Host::Aws => drop(self.succeed(&["apply"])),
        }
    }

    /// A command that acts on this site.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = oncue(&self.path(), arguments);
        if self.host == Host::Aws {
            command.args(["--stack", &emulator("STACK")]);
        }
        command
    }

    /// What a command that must succeed prints with `--json`.
    #[track_caller]
    pub fn succeed(&self, arguments: &[&str]) -> Value {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", printed(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        let mut command = self.command(&["secret", "set", name]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        writeln!(process.stdin.take().unwrap(), "{value}").unwrap();
        assert!(process.wait().unwrap().success());
    }

    pub fn root(&self) -> String {
        self.server.as_ref().map_or_else(|| emulator("URL"), |server| server.url.clone())
    }

    /// A request without a token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/projects/{}{path}", self.root(), self.project))
    }

    pub fn event(&self, name: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/events/{name}"))
    }

    pub async fn deliver(&self, name: &str, payload: &Value) -> Reply {
        Reply::to(self.event(name).json(payload)).await
    }

    /// A delivery to the event `github`, signed here and not by the product.
    pub fn github(&self, event: &str, delivery: &str, body: &[u8]) -> RequestBuilder {
        let signature =
            Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(body).finalize();
        let content_type = if body.starts_with(b"payload=") {
            "application/x-www-form-urlencoded"
        } else {
            "application/json"
        };
        (self.event("github").body(body.to_vec()).header("content-type", content_type))
            .header("x-github-event", event)
            .header("x-github-delivery", delivery)
            .header("X-Hub-Signature-256", format!("sha256={}", hex::encode(signature.into_bytes())))
    }

    pub async fn get(&self, path: &str) -> Reply {
        let ask = || Reply::to(self.request(Method::GET, path).bearer_auth(ADMIN_TOKEN));
        // A busy emulator lets calls time out.
        until(async || Some(ask().await).filter(|reply| self.host == Host::Local || reply.status < 500)).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).bearer_auth(ADMIN_TOKEN).json(body)).await
    }

    pub async fn workflow(&self, name: &str, params: Value) -> String {
        self.post(&format!("/workflows/{name}/start"), &serde_json::json!({"params": params})).await.run()
    }

    /// The open inbox item of a run, once there is one.
    pub async fn question(&self, run: &str) -> Value {
        until(async || {
            self.get("/inbox").await.json["items"]
                .as_array()?
                .iter()
                .find(|item| item["runId"] == run)
                .cloned()
        })
        .await
    }

    pub async fn answer(&self, item: &Value, answer: Value) -> Reply {
        self.post(&format!("/inbox/{}/answer", item["id"].as_str().unwrap()), &answer).await
    }

    /// The run, once it has ended.
    pub async fn ended(&self, id: &str) -> Value {
        until(async || {
            let reply = self.get(&format!("/runs/{id}?wait=10")).await;
            assert_eq!(reply.status, 200, "{}", reply.text());
            Some(reply.json).filter(|run| !run["finishedAt"].is_null())
        })
        .await
    }

    /// The output of a run that must complete.
    pub async fn output(&self, id: &str) -> Value {
        let run = self.ended(id).await;
        assert_eq!(run["status"], "completed", "{run:#}");
        run["output"].clone()
    }

    pub async fn reaches(&self, id: &str, status: &str) {
        until(async || (self.get(&format!("/runs/{id}")).await.json["status"] == status).then_some(())).await;
    }

    pub async fn events(&self, id: &str) -> Vec<Value> {
        let mut events = Vec::new();
        let mut after = String::new();
        loop {
            let page = self.get(&format!("/runs/{id}/events?after={after}")).await.json;
            match page["events"].as_array().unwrap() {
                page if page.is_empty() => return events,
                page => events.extend(page.iter().cloned()),
            }
            after = page["cursor"].as_str().unwrap().to_owned();
        }
    }

    pub async fn event_types(&self, id: &str) -> Vec<String> {
        self.events(id).await.iter().map(|event| event["type"].as_str().unwrap().to_owned()).collect()
    }

    /// Every run that matches, oldest first.
    pub async fn runs(&self, query: &str) -> Vec<Value> {
        let mut runs = Vec::new();
        let mut cursor = String::new();
        loop {
            let page = self.get(&format!("/runs?limit=200&{query}&cursor={cursor}")).await;
            assert_eq!(page.status, 200, "{}", page.text());
            runs.extend(page.json["runs"].as_array().unwrap().iter().cloned());
            match page.json["cursor"].as_str() {
                Some(next) => cursor = next.to_owned(),
                None => return runs.into_iter().rev().collect(),
            }
        }
    }
}

/// Asks until there is an answer.
pub async fn until<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let timeout = Duration::from_secs(if std::env::var_os("ONCUE_TEST_URL").is_some() { 600 } else { 90 });
    let began = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(began.elapsed() < timeout, "it never happened");
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_secs(1)))
            .await;
    }
}

/// The results of `work` on each item, in order, with `width` of them under way at a time.
pub async fn each<I, T>(
    items: impl IntoIterator<Item = I>,
    width: usize,
    work: impl AsyncFn(I) -> T,
) -> Vec<T> {
    stream::iter(items).map(|item| work(item)).buffered(width).collect().await
}
