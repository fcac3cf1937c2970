//! Instances as child processes, called over their standard input and output.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use tokio::sync::oneshot;

use crate::{
    history::Outcome,
    instance::{Answer, Call, SETTINGS, Settings},
    support::{Process, wait_for},
};

/// The calls in flight by number, until the process has ended.
type Pending = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>>;

pub struct Instance {
    pub id: u32,
    process: Mutex<Process>,
    /// Unbounded, so that a frozen instance blocks no caller.
    input: Mutex<Option<mpsc::Sender<String>>>,
    pending: Pending,
    last_error: Mutex<String>,
}

impl Instance {
    /// Blocks until it is ready.
    pub fn start(settings: &Settings) -> Arc<Self> {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(SETTINGS, serde_json::to_string(settings).unwrap());
        let mut process =
            Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).unwrap();
        let mut stdin = process.child().stdin.take().unwrap();
        let mut lines = BufReader::new(process.child().stdout.take().unwrap()).lines();
        assert_eq!(lines.next().expect("the instance did not start").unwrap(), "ready");

        let (input, calls) = mpsc::channel::<String>();
        thread::spawn(move || calls.iter().try_for_each(|call| stdin.write_all(call.as_bytes())));
        let pending: Pending = Arc::new(Mutex::new(Some(HashMap::new())));
        let waiting = pending.clone();
        thread::spawn(move || {
            // A kill can cut the last line short.
            for (number, answer) in lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
                let caller = waiting.lock().unwrap().as_mut().unwrap().remove::<u64>(&number);
                let _ = caller.unwrap().send(answer);
            }
            *waiting.lock().unwrap() = None;
        });
        Arc::new(Self {
            id: process.id(),
            process: process.into(),
            input: Some(input).into(),
            pending,
            last_error: Mutex::default(),
        })
    }

    pub async fn call(&self, call: Call) -> Answer {
        let (number, (caller, answer)) = (rand::random::<u64>(), oneshot::channel());
        let line = serde_json::to_string(&(number, call)).unwrap() + "\n";
        self.pending.lock().unwrap().as_mut().map(move |pending| pending.insert(number, caller));
        self.input.lock().unwrap().as_ref().map(|input| input.send(line));
        let mut answer = answer.await.unwrap_or(Outcome::Unanswered.into());
        if let Some(error) = answer.error.take() {
            *self.last_error.lock().unwrap() = error;
        }
        answer
    }

    /// Why it last answered "unavailable".
    pub fn last_error(&self) -> String {
        self.last_error.lock().unwrap().clone()
    }

    pub fn signal(&self, name: &str) {
        self.process.lock().unwrap().signal(name);
    }

    pub fn has_ended(&self) -> bool {
        self.pending.lock().unwrap().is_none()
    }

    /// Lets it finish its calls and give its lease back.
    pub fn shut_down(&self) {
        *self.input.lock().unwrap() = None;
        wait_for("an instance to shut down", || self.has_ended());
    }
}
