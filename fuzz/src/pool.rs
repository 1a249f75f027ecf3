//! Sequences of calls on a pool, against the oracle of its tests.

use tenpool::planners::planners;
use tenpool::pool::{Eviction, Lifespan};

use crate::model::calls::{Call, NewSize, Setting, Spec, Transfer, When};
use crate::model::run::Run;

/// Every read agrees with the oracle, and a rejected call changes nothing.
pub fn check(bytes: &[u8]) {
    let mut dice = Dice(bytes.iter());
    let mut run = Run::new(dice.pick(planners()));
    let swapping = dice.flag().then(|| {
        let evictions = (0..4).map(|_| dice.eviction()).collect();
        (dice.below(4), dice.below(3), evictions)
    });
    let calls = std::iter::from_fn(|| (dice.0.len() > 0).then(|| dice.call()));
    let calls: Vec<_> = calls.take(400).collect();
    match swapping {
        Some(setting) => run.play_swapping(setting, &calls),
        None => calls.iter().for_each(|call| run.step(call)),
    }
}

/// Each choice takes one byte, so that a mutation changes one thing.
struct Dice<'a>(std::slice::Iter<'a, u8>);

impl Dice<'_> {
    fn below<T: From<u8>>(&mut self, limit: u8) -> T {
        self.0.next().map_or(0, |byte| byte % limit).into()
    }

    fn flag(&mut self) -> bool {
        self.below::<u8>(2) == 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below::<usize>(choices.len() as u8)]
    }

    fn list<T: From<u8>>(&mut self, longest: u8, limit: u8) -> Vec<T> {
        (0..self.below(longest + 1))
            .map(|_: u8| self.below(limit))
            .collect()
    }

    fn eviction(&mut self) -> Eviction {
        match self.below(3) {
            0u8 => Eviction::Never,
            1 => Eviction::WhenIdle(self.below(4)),
            _ => Eviction::After(self.list(7, 12)),
        }
    }

    fn spec(&mut self, smallest: u64) -> Spec {
        use Lifespan as L;
        let lifespans = [
            L::FORWARD,
            L::GRADIENT,
            L::ITERATION,
            L::FORWARD | L::DERIVATIVE,
            L::EPOCH,
            L::INFERENCE,
            L::MAX,
            L::UNMANAGED,
        ];
        Spec {
            name: self.below(60),
            shape: [(); 2].map(|()| smallest + self.below::<u64>(5)),
            wide: self.flag(),
            orders: self.list(4, 12),
            lifespan: self.pick(&lifespans),
            persists: self.below::<u8>(8) == 1,
        }
    }

    fn when(&mut self) -> When {
        match self.below::<u32>(32) {
            order @ ..14 => When::At(order),
            other => When::After(other % 3),
        }
    }

    fn transfer(&mut self) -> Transfer {
        use Transfer::*;
        let (cancel, reads) = (self.flag(), self.flag());
        let flagged = [
            StartUnload { cancel },
            Prefetch { cancel },
            BreakStore { reads },
        ];
        self.pick(
            &[
                &flagged[..],
                &[Load, Unload, Release, Flush, FlushExcept, Suspend, Restore],
            ]
            .concat(),
        )
    }

    fn setting(&mut self) -> Setting {
        let (memory, flag) = (self.below(2), self.flag());
        match self.below(8) {
            0u8 | 1 => Setting::Graphs(self.list(3, 13)),
            2 => Setting::Addressable {
                memory,
                addressable: flag,
            },
            3 => Setting::Capacity { memory, none: flag },
            4 => Setting::Concurrent(flag),
            _ => Setting::Resizable,
        }
    }

    fn size(&mut self) -> NewSize {
        let offset = Some(self.below(48)).filter(|&offset| offset < 6);
        (self.below(64), [self.below(6), self.below(6)], offset)
    }

    fn call(&mut self) -> Call {
        let (tensor, parent) = (self.below(64), self.below(64));
        match self.below(37) {
            0u8..3 => Call::Request {
                spec: self.spec(1),
                ones: self.flag(),
                memory: self.below(2),
            },
            3 => Call::View {
                spec: self.spec(0),
                parent,
                offset: self.below(6),
            },
            4 => Call::SubTensor {
                spec: self.spec(1),
                parent,
                corner: [self.below(2), self.below(2)],
            },
            5 => Call::Extend {
                spec: self.spec(1),
                tensor,
            },
            6 => Call::ReSource {
                tensor,
                target: parent,
                offset: self.below(4),
            },
            7 => Call::SetBatch {
                tensor,
                batch: self.below(7),
            },
            8 => Call::Fill {
                tensor,
                bytes: self.below(160),
            },
            9 | 10 => Call::Finalize {
                start: self.below(4),
                end: 11 - self.below::<u32>(10),
            },
            11 | 12 => Call::Allocate {
                poison: self.flag(),
            },
            13 if tensor < 8 => Call::Reset,
            13 if tensor < 32 => Call::Deallocate,
            13 => Call::Rewind,
            14 | 15 => Call::Begin(self.when()),
            16 | 17 => Call::End(self.when()),
            18..22 => Call::Transfer(self.transfer(), self.when()),
            22 => Call::Set(self.setting()),
            23 => Call::AddOrders {
                tensor,
                orders: self.list(2, 12),
            },
            24 => Call::Exchange(self.below(2)),
            25 => Call::Rewind,
            26..29 => Call::Resize((0..=tensor % 4).map(|_| self.size()).collect()),
            29 | 30 => Call::LendOffsets {
                when: self.when(),
                tensors: self.list(3, 64),
                outputs: parent % 3,
                wild: tensor < 8,
            },
            _ => Call::Lend {
                when: self.when(),
                outputs: self.list(2, 64),
                wild: tensor < 8,
            },
        }
    }
}
