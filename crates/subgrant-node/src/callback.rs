//! The user's async functions that the engine calls from its threads: a signer, or a fetch.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, ThreadId};
use std::time::Duration;

use napi::Status;
use napi::bindgen_prelude::{Buffer, FnArgs};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;

type Question = FnArgs<(Buffer, Answer)>;

/// `(question, answer) => void`. It is weak, so that only a call under way keeps Node alive.
pub type Answerer = ThreadsafeFunction<Question, (), Question, Status, false, true>;

/// How often a waiting thread looks whether the worker that was to answer has ended.
const PATIENCE: Duration = Duration::from_millis(200);

pub(crate) struct Callback {
    answerer: Answerer,
    event_loop: ThreadId,
}

impl Callback {
    pub(crate) fn new(answerer: Answerer) -> Callback {
        Callback { answerer, event_loop: thread::current().id() }
    }

    /// Puts a question to JavaScript, and waits for its answer.
    pub(crate) fn ask(&self, question: &[u8]) -> Result<Vec<u8>, String> {
        if thread::current().id() == self.event_loop {
            return Err("the event loop cannot wait for itself".into());
        }
        let (sender, answers) = mpsc::channel();
        let question = (question.to_vec().into(), Answer { sender });
        self.answerer.call(question.into(), ThreadsafeFunctionCallMode::NonBlocking);
        loop {
            match answers.recv_timeout(PATIENCE) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Timeout) if !self.answerer.aborted() => {}
                Err(_) => return Err("it gave no answer".into()),
            }
        }
    }
}

/// Where the answer to one question goes.
#[napi]
pub struct Answer {
    sender: Sender<Result<Vec<u8>, String>>,
}

#[napi]
impl Answer {
    #[napi(catch_unwind)]
    pub fn give(&self, bytes: &[u8]) {
        let _ = self.sender.send(Ok(bytes.to_vec()));
    }

    #[napi(catch_unwind)]
    pub fn fail(&self, why: String) {
        let _ = self.sender.send(Err(why));
    }
}
