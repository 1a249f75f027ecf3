//! An observer that records a trace for `chrome://tracing` and Perfetto.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::Serialize;

use super::{Observer, Operation, Pass};

/// Records when each subgraph and operation ran. Clones share one recording, so give one to
/// [`Execution::set_observer`](super::Execution::set_observer) and keep another to write it.
#[derive(Clone, Debug)]
pub struct ChromeTrace {
    start: Instant,
    events: Arc<Mutex<Vec<Event>>>,
}

#[derive(Debug, Serialize)]
struct Event {
    name: String,
    cat: String,
    ph: char,
    /// Microseconds.
    ts: f64,
    pid: u8,
    tid: u8,
}

impl Default for ChromeTrace {
    fn default() -> Self {
        Self::new()
    }
}

impl ChromeTrace {
    /// An empty recording, whose clock starts now.
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            events: Arc::default(),
        }
    }

    /// Writes the events so far in the Trace Event format.
    pub fn write_to(&self, writer: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct File<'a> {
            trace_events: &'a [Event],
        }
        let trace_events = &self.events();
        Ok(serde_json::to_writer(writer, &File { trace_events })?)
    }

    fn events(&self) -> MutexGuard<'_, Vec<Event>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, phase: char, name: &str, category: String) {
        self.events().push(Event {
            name: name.into(),
            cat: category,
            ph: phase,
            ts: self.start.elapsed().as_secs_f64() * 1e6,
            pid: 1,
            tid: 1,
        });
    }
}

fn category(operation: &Operation<'_>) -> String {
    let again = if operation.recomputed {
        ",recomputed"
    } else {
        ""
    };
    format!("{}{again}", operation.kernel)
}

impl Observer for ChromeTrace {
    fn subgraph_begin(&mut self, name: &str, pass: Pass) {
        self.record('B', name, format!("{pass:?}"));
    }

    fn subgraph_end(&mut self, name: &str, pass: Pass) {
        self.record('E', name, format!("{pass:?}"));
    }

    fn operation_begin(&mut self, operation: &Operation<'_>) {
        self.record('B', operation.node, category(operation));
    }

    fn operation_end(&mut self, operation: &Operation<'_>) {
        self.record('E', operation.node, category(operation));
    }
}
