//! Decides where each request goes, and when to plan again.

use std::collections::HashMap;
use std::thread::{self, ThreadId};

use super::block::Block;
use super::recording::Recording;
use super::script::{Cursor, Script};
use super::{Error, Source, Statistics};

/// This many departing steps in a row, all with the same sizes, are a lasting change.
const PATIENCE: u32 = 2;
/// Patience doubles with each plan that no step has followed, up to this.
const MAX_PATIENCE: u32 = 64;
/// Idle pages are discarded whenever departures have taken this part of the block's size, so that
/// a step that goes its own way does not need its memory twice.
const DISCARD_SHARE: usize = 16;

struct Step {
    number: u64,
    thread: ThreadId,
    recording: Recording,
    cursor: Cursor,
    departed: bool,
    /// The bytes of departures since idle pages were last discarded.
    diverted: usize,
    /// The source had no room for the block, and is not asked again in this step.
    blockless: bool,
}

struct Allocation {
    bytes: usize,
    in_block: bool,
    /// Its step's number, and its position in that step's recording.
    recorded: Option<(u64, usize)>,
}

pub(super) struct State<S: Source> {
    source: S,
    alignment: usize,
    pub smallest: usize,
    pub statistics: Statistics,
    allocations: HashMap<usize, Allocation>,
    script: Option<Script>,
    /// The script's block, from the first request that needs it.
    block: Option<Block>,
    /// Blocks of earlier scripts that still hold something live.
    retired: Vec<Block>,
    step: Option<Step>,
    steps_begun: u64,
    /// What the last steps did, if they departed alike, and how many they are.
    change: Option<(Recording, u32)>,
    patience: u32,
}

impl<S: Source> State<S> {
    pub fn new(source: S, alignment: usize) -> Self {
        Self {
            source,
            alignment,
            smallest: 0,
            statistics: Statistics::default(),
            allocations: HashMap::new(),
            script: None,
            block: None,
            retired: Vec::new(),
            step: None,
            steps_begun: 0,
            change: None,
            patience: 1,
        }
    }

    pub fn live(&self) -> usize {
        self.allocations.len()
    }

    pub fn begin_step(&mut self) -> Result<(), Error> {
        if self.step.is_some() {
            return Err(Error::InStep);
        }
        self.steps_begun += 1;
        self.step = Some(Step {
            number: self.steps_begun,
            thread: thread::current().id(),
            recording: Recording::default(),
            cursor: Cursor::default(),
            departed: false,
            diverted: 0,
            blockless: false,
        });
        Ok(())
    }

    pub fn abandon_step(&mut self) -> Result<(), Error> {
        self.step.take().map(drop).ok_or(Error::NotInStep)
    }

    pub fn end_step(&mut self) -> Result<(), Error> {
        let step = self.step.take().ok_or(Error::NotInStep)?;
        let (mut recording, earlier) = (step.recording, self.change.take());
        let described = (self.script.as_ref()).is_some_and(|script| script.describes(&recording));
        if described && (!step.departed || step.blockless) {
            self.patience = PATIENCE;
            return Ok(());
        }
        let mut alike = 1;
        if let Some((earlier, steps)) = earlier
            && earlier.sizes().eq(recording.sizes())
        {
            recording.cover(&earlier);
            alike += steps;
        }
        if alike < self.patience {
            self.change = Some((recording, alike));
        } else {
            self.plan(&recording);
        }
        Ok(())
    }

    fn plan(&mut self, recording: &Recording) {
        // A first step often sets things up, so the second may replace its plan at once.
        if self.script.is_some() {
            self.patience = (2 * self.patience).min(MAX_PATIENCE);
        }
        let Some(script) = Script::new(recording, self.alignment) else {
            return;
        };
        self.statistics.plans += 1;
        self.adopt(Some(script));
    }

    pub fn forget(&mut self) -> Result<(), Error> {
        if self.step.is_some() {
            return Err(Error::InStep);
        }
        (self.change, self.patience) = (None, 1);
        self.adopt(None);
        Ok(())
    }

    fn adopt(&mut self, script: Option<Script>) {
        let sizes = (script.as_ref()).map(|script| (script.block_bytes as u64, script.lower_bound));
        (self.statistics.block_bytes, self.statistics.lower_bound) = sizes.unwrap_or_default();
        self.script = script;
        if let Some(block) = (self.block.take()).and_then(|block| block.release(&mut self.source)) {
            block.discard_idle(&mut self.source);
            self.retired.push(block);
        }
    }

    pub fn allocate(&mut self, bytes: usize) -> Option<usize> {
        let is_recorded = match &self.step {
            None => false,
            Some(step) if step.thread != thread::current().id() => {
                self.statistics.other_threads += 1;
                false
            }
            Some(_) if bytes < self.smallest => {
                self.statistics.small += 1;
                false
            }
            Some(_) => true,
        };
        let served = is_recorded.then(|| self.serve(bytes)).flatten();
        let address = served.or_else(|| self.ask_source(bytes))?;
        let step = self.step.as_mut().filter(|_| is_recorded);
        let allocation = Allocation {
            bytes,
            in_block: served.is_some(),
            recorded: step.and_then(|step| Some((step.number, step.recording.push(bytes)?))),
        };
        self.allocations.insert(address, allocation);
        Some(address)
    }

    /// The request's place in the block, or else none, with the reason counted.
    fn serve(&mut self, bytes: usize) -> Option<usize> {
        let step = self.step.as_mut()?;
        let Some(script) = &self.script else {
            self.statistics.recorded += 1;
            return None;
        };
        if let Some(slot) = script.follow(&mut step.cursor, bytes) {
            let Some(offset) = slot.offset else {
                self.statistics.outliving += 1;
                return None;
            };
            if self.block.is_none() && !step.blockless {
                self.block = Block::new(&mut self.source, script.block_bytes);
                step.blockless = self.block.is_none();
            }
            if let Some(address) = (self.block.as_mut()).and_then(|block| block.lend(offset, bytes))
            {
                self.statistics.served += 1;
                return Some(address);
            }
        }
        self.statistics.departed += 1;
        step.departed = true;
        step.diverted = step.diverted.saturating_add(bytes);
        if let Some(block) = &self.block
            && step.diverted > script.block_bytes / DISCARD_SHARE
        {
            block.discard_idle(&mut self.source);
            step.diverted = 0;
        }
        None
    }

    fn ask_source(&mut self, bytes: usize) -> Option<usize> {
        self.source.allocate(bytes).or_else(|| {
            // An empty block may be what stands in the way.
            let block = self.block.take_if(|block| block.is_empty())?;
            block.release(&mut self.source);
            if let Some(step) = &mut self.step {
                step.blockless = true;
            }
            self.source.allocate(bytes)
        })
    }

    pub fn free(&mut self, address: usize) -> bool {
        let Some(allocation) = self.allocations.remove(&address) else {
            return false;
        };
        if let (Some(step), Some((number, position))) = (&mut self.step, allocation.recorded)
            && step.number == number
        {
            step.recording.free(position);
        }
        if !allocation.in_block {
            self.source.free(address, allocation.bytes);
        } else if !(self.block.as_mut()).is_some_and(|block| block.take_back(address)) {
            self.free_retired(address, allocation.bytes);
        }
        true
    }

    fn free_retired(&mut self, address: usize, bytes: usize) {
        let index = (self.retired.iter_mut())
            .position(|block| block.take_back(address))
            .expect("a block lasts as long as its loans");
        if self.retired[index].is_empty() {
            self.retired.swap_remove(index).release(&mut self.source);
        } else {
            self.source.discard(address, bytes);
        }
    }
}

impl<S: Source> Drop for State<S> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            block.release(&mut self.source);
        }
    }
}
