//! Making each call on a pool and on the oracle, and comparing them. The fuzz target shares this.

use tenpool::arena::Memory;
use tenpool::planners::{Auto, Effort, Options, Planner};
use tenpool::pool::{Allocation, ErrorKind, Pool, Request, Result, TensorId, TensorMut, TensorRef};
use tenpool::tensor::{ElementType, Initializer};

use super::calls::{Call, NewSize, Spec, When};
use super::oracle::Oracle;

pub struct Run {
    pub pool: Pool<'static>,
    planner: &'static dyn Planner,
    pub oracle: Oracle,
    pub ids: Vec<TensorId>,
    /// Whether the pool swaps, so that a tensor may be away at an order that does not list it.
    pub swaps: bool,
    /// Repairs the store.
    pub repair: Box<dyn Fn()>,
    next_value: i8,
    /// Elements that were written, read back and compared.
    pub compared: usize,
    /// Changes of size that moved short-term roots.
    pub repacked: usize,
}

fn request<'a>(spec: &Spec, name: &'a str) -> Request<'a> {
    let element = if spec.wide {
        ElementType::I32
    } else {
        ElementType::I8
    };
    let request = Request::new(name, &spec.shape, element).orders(spec.orders.clone());
    let request = request.lifespan(spec.lifespan);
    if spec.persists {
        request.persist()
    } else {
        request
    }
}

fn read(loan: TensorRef) -> Vec<i32> {
    let indices = loan.info().indices();
    match loan.span::<i32>() {
        Ok(span) => indices.map(|index| span[index]).collect(),
        Err(_) => indices
            .map(|index| loan.span::<i8>().unwrap()[index].into())
            .collect(),
    }
}

fn write(loan: TensorMut, values: &[i8]) {
    let cells = loan.info().indices().zip(values);
    if loan.info().element_type() == ElementType::I32 {
        let span = loan.into_span::<i32>().unwrap();
        cells.for_each(|(index, &value)| span[index] = value.into());
    } else {
        let span = loan.into_span::<i8>().unwrap();
        cells.for_each(|(index, &value)| span[index] = value);
    }
}

impl Run {
    pub fn new(planner: &'static dyn Planner) -> Self {
        Self {
            pool: Pool::new(),
            planner,
            oracle: Oracle::default(),
            ids: Vec::new(),
            swaps: false,
            repair: Box::new(|| ()),
            next_value: 2,
            compared: 0,
            repacked: 0,
        }
    }

    fn order(&self, when: When) -> u32 {
        let (start, end) = self.oracle.window.unwrap_or((0, 0));
        match (when, self.oracle.now) {
            (When::At(order), _) => order,
            (When::After(steps), Some(now)) if self.oracle.can_begin(now + steps) || steps > 1 => {
                now + steps
            }
            _ => start.min(end),
        }
    }

    /// Repeats a call for as long as it reports a transfer under way, or a failure of the store,
    /// which this repairs.
    pub fn persevere<T>(&mut self, mut call: impl FnMut(&mut Pool) -> Result<T>) -> Result<T> {
        let (mut repairs, mut waits) = (0, 0);
        while repairs < 8 && waits < 100_000 {
            match call(&mut self.pool) {
                Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => {
                    (self.repair)();
                    repairs += 1;
                }
                Err(error) if *error.kind() == ErrorKind::Transferring => {
                    std::thread::sleep(std::time::Duration::from_micros(200));
                    waits += 1;
                }
                result => return result,
            }
        }
        panic!("a repaired store still fails, or a transfer never ends");
    }

    /// Whether a swapping pool need not have this tensor at `order`.
    pub fn may_be_away(&self, tensor: usize, order: u32) -> bool {
        let root = self.oracle.root(tensor);
        self.swaps && (root.spent || !self.oracle.uses(root).contains(&order))
    }

    /// Writes `outputs`, and compares every other tensor with the oracle.
    fn lend(&mut self, order: u32, outputs: &[usize]) {
        let (oracle, tensors) = (&self.oracle, &self.oracle.tensors);
        let apart = |(n, &a): (usize, &usize)| {
            outputs[..n]
                .iter()
                .all(|&b| !tensors[a].overlaps(&tensors[b]))
        };
        let expected = oracle.can_begin(order)
            && outputs
                .iter()
                .all(|&output| oracle.can_lend(output, order, true))
            && outputs.iter().enumerate().all(apart);
        let ids: Vec<_> = outputs.iter().map(|&output| self.ids[output]).collect();
        let values: Vec<i8> = (0..40).map(|n| self.next_value.wrapping_add(n)).collect();
        self.next_value = self.next_value.wrapping_add(41);
        let all = self.ids.clone();
        let result = self.persevere(|pool| {
            let (loans, reader) = pool.lend_many(order, &ids)?;
            loans.for_each(|loan| write(loan, &values));
            Ok(all
                .iter()
                .map(|&id| reader.get(id).map(read))
                .collect::<Vec<_>>())
        });
        let reads = match result {
            Ok(reads) => reads,
            Err(error) if *error.kind() == ErrorKind::NotResident => {
                return assert!(
                    outputs
                        .iter()
                        .any(|&output| self.may_be_away(output, order))
                );
            }
            Err(error) => return assert!(!expected, "{error}"),
        };
        assert!(expected);
        self.oracle.go_to(order, false).unwrap();
        for &output in outputs {
            self.oracle.roots[self.oracle.tensors[output].root].written = true;
        }
        for (index, result) in reads.into_iter().enumerate() {
            let tensor = &self.oracle.tensors[index];
            let free = outputs
                .iter()
                .all(|&output| !self.oracle.tensors[output].overlaps(tensor));
            let expected = free && self.oracle.can_lend(index, order, false);
            match result {
                Err(error) if *error.kind() == ErrorKind::NotResident => {
                    assert!(self.may_be_away(index, order))
                }
                Err(error) => assert!(!expected, "{error}"),
                Ok(found) => {
                    assert!(expected && found.len() == tensor.cells().len());
                    for (cell, found) in tensor.cells().into_iter().zip(found) {
                        let Some(value) = self.oracle.root(index).values[cell] else {
                            continue;
                        };
                        assert_eq!(found, i32::from(value), "tensor {} at {order}", tensor.name);
                        self.compared += usize::from(value != 0 && value != 1);
                    }
                }
            }
        }
        for &output in outputs {
            let tensor = &self.oracle.tensors[output];
            for (cell, &value) in tensor.cells().into_iter().zip(&values) {
                self.oracle.roots[tensor.root].values[cell] = Some(value);
            }
        }
    }

    /// Makes a call on both sides. Returns the oracle's verdict and the pool's.
    fn apply(&mut self, call: &Call) -> Option<(Option<()>, Result<()>)> {
        let Self {
            pool, oracle, ids, ..
        } = self;
        let count = ids.len();
        let pick = |index: usize| index.checked_rem(count);
        Some(match *call {
            Call::Request {
                ref spec,
                ones,
                memory,
            } => {
                let name = spec.name.to_string();
                let initializer = if ones {
                    Initializer::Ones
                } else {
                    Initializer::None
                };
                let id = pool.request(request(spec, &name).initializer(initializer).memory(memory));
                (
                    oracle.request(spec, ones, memory),
                    id.map(|id| ids.push(id)),
                )
            }
            Call::View {
                ref spec,
                parent,
                offset,
            } => {
                let id = pool.view(
                    ids[pick(parent)?],
                    offset,
                    request(spec, &spec.name.to_string()),
                );
                (
                    oracle.alias(spec, pick(parent)?, offset, None),
                    id.map(|id| ids.push(id)),
                )
            }
            Call::SubTensor {
                ref spec,
                parent,
                corner,
            } => {
                let id = pool.sub_tensor(
                    ids[pick(parent)?],
                    &corner,
                    request(spec, &spec.name.to_string()),
                );
                (
                    oracle.alias(spec, pick(parent)?, 0, Some(corner)),
                    id.map(|id| ids.push(id)),
                )
            }
            Call::Extend { ref spec, tensor } => {
                let named = &oracle.tensors[pick(tensor)?];
                let spec = Spec {
                    shape: named.shape,
                    ..spec.clone()
                };
                let id = pool.extend(request(&spec, &named.name.to_string()));
                (oracle.extend(pick(tensor)?, &spec), id.map(drop))
            }
            Call::ReSource {
                tensor,
                target,
                offset,
            } => {
                let (tensor, target) = (pick(tensor)?, pick(target)?);
                (
                    oracle.re_source(tensor, target, offset),
                    pool.re_source(ids[tensor], ids[target], offset),
                )
            }
            Call::SetBatch { tensor, batch } => (
                oracle.set_batch(pick(tensor)?, batch),
                pool.set_batch(ids[pick(tensor)?], batch),
            ),
            Call::Fill { tensor, bytes } => {
                let result = pool.fill(ids[pick(tensor)?], Memory::zeroed(bytes, 4).unwrap());
                (oracle.fill(pick(tensor)?, bytes), result)
            }
            Call::Finalize { start, end } => {
                let options = Options::default().with_effort(Effort::Fast).with_threads(1);
                let planner = if oracle.settings.constrain() {
                    &Auto
                } else {
                    self.planner
                };
                (
                    oracle.finalize(start, end),
                    pool.finalize_with(planner, start..=end, &options),
                )
            }
            Call::AddOrders { tensor, ref orders } => (
                oracle.add_orders(pick(tensor)?, orders),
                pool.add_orders(ids[pick(tensor)?], orders.clone()),
            ),
            Call::Set(ref setting) => (oracle.set(setting), self.set(setting)),
            Call::Allocate { poison } => (
                oracle.allocate(),
                pool.allocate_with(Allocation::new().poison(poison)),
            ),
            Call::Begin(when) => {
                let order = self.order(when);
                (
                    self.oracle.go_to(order, true),
                    self.persevere(|pool| pool.begin(order)),
                )
            }
            Call::End(when) => {
                let order = self.order(when);
                (self.oracle.end(order), self.pool.end(order))
            }
            _ => return None,
        })
    }

    /// Unless `wild`, picks among the tensors that `order` lists.
    fn pick_at(&self, order: u32, picks: &[usize], wild: bool) -> Vec<usize> {
        let listed = |&tensor: &usize| wild || self.oracle.root(tensor).orders.contains(&order);
        let choices: Vec<_> = (0..self.ids.len()).filter(listed).collect();
        let pick = |index: &usize| Some(choices[index.checked_rem(choices.len())?]);
        picks.iter().filter_map(pick).collect()
    }

    pub fn step(&mut self, call: &Call) {
        match *call {
            Call::Deallocate => {
                self.pool.deallocate();
                self.oracle.deallocate();
            }
            Call::Reset => {
                self.pool.reset();
                let settings = std::mem::take(&mut self.oracle).settings;
                self.oracle.settings = settings.after_reset();
                assert!(self.ids.drain(..).all(|id| self.pool.info(id).is_err()));
            }
            Call::Rewind => {
                self.pool.rewind();
                self.oracle.now = None;
            }
            Call::Lend {
                when,
                ref outputs,
                wild,
            } => {
                let order = self.order(when);
                self.lend(order, &self.pick_at(order, outputs, wild));
            }
            Call::LendOffsets {
                when,
                ref tensors,
                outputs,
                wild,
            } => {
                let order = self.order(when);
                self.lend_offsets(order, &self.pick_at(order, tensors, wild), outputs);
            }
            Call::Resize(ref sizes) => {
                let pick = |&(tensor, shape, offset): &NewSize| {
                    Some((tensor.checked_rem(self.ids.len())?, shape, offset))
                };
                self.resize(&sizes.iter().filter_map(pick).collect::<Vec<_>>());
            }
            Call::Exchange(memory) => self.exchange(memory),
            #[cfg(feature = "swap")]
            Call::Transfer(transfer, when) => self.transfer(transfer, self.order(when)),
            _ => {
                if let Some((expected, found)) = self.apply(call) {
                    assert_eq!(expected.is_some(), found.is_ok(), "{call:?}: {found:?}");
                }
            }
        }
        self.compare_descriptions();
    }

    /// The oracle is untouched by a rejected call, so this also shows that the pool is.
    fn compare_descriptions(&self) {
        let Self {
            pool, oracle, ids, ..
        } = self;
        assert_eq!(pool.window().is_some(), oracle.window.is_some());
        assert_eq!(
            (pool.is_allocated(), pool.current_order()),
            (oracle.allocated, oracle.now)
        );
        assert!(pool.tensors().map(|info| info.id()).eq(ids.iter().copied()));
        for (info, tensor) in pool.tensors().zip(&oracle.tensors) {
            let root = &oracle.roots[tensor.root];
            assert_eq!(
                (info.shape(), info.offset()),
                (&tensor.shape[..], tensor.offset)
            );
            assert_eq!(
                (info.root(), info.lifespan()),
                (ids[root.owner], root.lifespan)
            );
            assert!(root.orders.iter().eq(&info.orders()));
        }
    }
}
