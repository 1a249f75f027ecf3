//! The pool's rules with no planning and no swapping: each root has a `Vec` of its own.
//! A method that returns `None` has rejected the call and changed nothing.

use std::collections::BTreeSet;
use std::ops::Range;

use tenpool::pool::Lifespan;

use super::calls::Spec;
use super::runtime_oracle::Settings;

#[derive(Clone)]
pub struct Tensor {
    pub name: u8,
    pub shape: [u64; 2],
    pub root: usize,
    pub offset: u64,
    /// A sub-tensor's parent, corner and row stride.
    pub window: Option<(usize, [u64; 2], u64)>,
    /// Its shape and offset when the pool was allocated, or when it was made after that.
    pub declared: ([u64; 2], u64),
}

impl Tensor {
    pub fn stride(&self) -> u64 {
        self.window.map_or(self.shape[1], |window| window.2)
    }

    /// Where its elements lie in its root.
    pub fn cells(&self) -> Vec<usize> {
        let row =
            |row| (0..self.shape[1]).map(move |column| self.offset + row * self.stride() + column);
        (0..self.shape[0])
            .flat_map(row)
            .map(|cell| cell as usize)
            .collect()
    }

    pub fn span(&self) -> Range<u64> {
        self.offset
            ..self
                .cells()
                .last()
                .map_or(self.offset, |&last| last as u64 + 1)
    }

    fn has_gaps(&self) -> bool {
        self.span().count() != self.cells().len()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.root == other.root && self.span().any(|cell| other.span().contains(&cell))
    }
}

pub struct Root {
    pub owner: usize,
    pub wide: bool,
    pub orders: BTreeSet<u32>,
    pub lifespan: Lifespan,
    persists: bool,
    pub ones: bool,
    pub memory: u8,
    /// Whether it may leave the arena.
    pub evicted: bool,
    /// If it is handed from graph to graph, whether it was written since it last lost its bytes.
    pub written: bool,
    /// `None` where the value is unspecified.
    pub values: Vec<Option<i8>>,
    /// The bytes that fill it, if it is unmanaged.
    filled: Option<u64>,
    /// Whether the host has let it go after its last use.
    pub spent: bool,
}

impl Root {
    pub fn managed(&self) -> bool {
        self.lifespan != Lifespan::UNMANAGED
    }

    pub fn long_term(&self) -> bool {
        self.lifespan.contains(Lifespan::EPOCH) || self.lifespan.contains(Lifespan::INFERENCE)
    }

    /// Whether an alias would ask nothing new of it.
    fn covers(&self, spec: &Spec) -> bool {
        self.wide == spec.wide
            && spec.orders.iter().all(|order| self.orders.contains(order))
            && (!self.managed() || self.lifespan.contains(spec.lifespan))
            && (self.persists || !spec.persists)
    }

    fn merge(&mut self, orders: impl IntoIterator<Item = u32>, lifespan: Lifespan, persists: bool) {
        self.orders.extend(orders);
        self.persists |= persists;
        if self.managed() {
            self.lifespan = self.lifespan | lifespan;
        }
    }
}

#[derive(Default)]
pub struct Oracle {
    pub tensors: Vec<Tensor>,
    pub roots: Vec<Root>,
    pub window: Option<(u32, u32)>,
    pub allocated: bool,
    pub now: Option<u32>,
    ended: bool,
    pub settings: Settings,
}

pub fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Oracle {
    pub fn root(&self, tensor: usize) -> &Root {
        &self.roots[self.tensors[tensor].root]
    }

    pub fn length(&self, root: &Root) -> u64 {
        self.tensors[root.owner].shape.iter().product()
    }

    fn bytes(&self, root: &Root) -> u64 {
        self.length(root) * if root.wide { 4 } else { 1 }
    }

    fn is_new(&self, spec: &Spec) -> Option<()> {
        require(self.tensors.iter().all(|tensor| tensor.name != spec.name))
    }

    pub fn request(&mut self, spec: &Spec, ones: bool, memory: u8) -> Option<()> {
        self.is_new(spec)?;
        require(!self.allocated)?;
        let (name, shape, root) = (spec.name, spec.shape, self.roots.len());
        self.roots.push(Root {
            owner: self.tensors.len(),
            wide: spec.wide,
            orders: spec.orders.iter().copied().collect(),
            lifespan: spec.lifespan,
            persists: spec.persists,
            ones,
            memory,
            evicted: false,
            written: false,
            values: Vec::new(),
            filled: None,
            spent: false,
        });
        self.tensors.push(Tensor {
            name,
            shape,
            root,
            offset: 0,
            window: None,
            declared: (shape, 0),
        });
        self.window = None;
        Some(())
    }

    pub fn extend(&mut self, tensor: usize, spec: &Spec) -> Option<()> {
        let root = &mut self.roots[self.tensors[tensor].root];
        require(!self.allocated && root.wide == spec.wide)?;
        require(spec.lifespan != Lifespan::UNMANAGED || !root.managed())?;
        root.merge(spec.orders.clone(), spec.lifespan, spec.persists);
        self.window = None;
        Some(())
    }

    pub fn fits(&self, tensor: &Tensor) -> bool {
        let in_parent = tensor.window.is_none_or(|(parent, corner, _)| {
            (0..2).all(|axis| corner[axis] + tensor.shape[axis] <= self.tensors[parent].shape[axis])
        });
        in_parent && tensor.span().end <= self.length(&self.roots[tensor.root])
    }

    /// A view at an offset, or a sub-tensor at a corner.
    pub fn alias(
        &mut self,
        spec: &Spec,
        parent: usize,
        offset: u64,
        corner: Option<[u64; 2]>,
    ) -> Option<()> {
        self.is_new(spec)?;
        let outer = &self.tensors[parent];
        require(corner.is_some() || !outer.has_gaps())?;
        let inside = corner.map_or(offset, |[row, column]| row * outer.stride() + column);
        let tensor = Tensor {
            name: spec.name,
            shape: spec.shape,
            root: outer.root,
            offset: outer.offset + inside,
            window: corner.map(|corner| (parent, corner, outer.stride())),
            declared: (spec.shape, outer.offset + inside),
        };
        require(self.fits(&tensor))?;
        match self.allocated {
            true => require(self.settings.resizable && self.root(parent).covers(spec))?,
            false => self.extend(parent, spec)?,
        }
        self.tensors.push(tensor);
        Some(())
    }

    pub fn re_source(&mut self, tensor: usize, target: usize, offset: u64) -> Option<()> {
        let (from, into) = (self.tensors[tensor].root, self.tensors[target].root);
        let (moved, host, shift) = (
            &self.roots[from],
            &self.roots[into],
            self.tensors[target].offset + offset,
        );
        require(!self.allocated && from != into && !self.tensors[target].has_gaps())?;
        require(moved.wide == host.wide && moved.memory == host.memory)?;
        require(moved.managed() || !host.managed())?;
        require(!moved.ones || host.ones && host.managed())?;
        require(shift + self.length(moved) <= self.length(host))?;
        let (orders, lifespan, persists) = (moved.orders.clone(), moved.lifespan, moved.persists);
        self.roots[into].merge(orders, lifespan, persists);
        for tensor in self.tensors.iter_mut().filter(|tensor| tensor.root == from) {
            (tensor.root, tensor.offset) = (into, tensor.offset + shift);
        }
        self.window = None;
        Some(())
    }

    pub fn set_batch(&mut self, tensor: usize, batch: u64) -> Option<()> {
        require(batch > 0)?;
        if self.tensors[tensor].shape[0] != batch {
            require(!self.allocated)?;
            (self.tensors[tensor].shape[0], self.window) = (batch, None);
        }
        Some(())
    }

    pub fn fill(&mut self, tensor: usize, bytes: u64) -> Option<()> {
        let root = self.root(tensor);
        require(!root.managed() && (bytes == 0 || bytes >= self.bytes(root)))?;
        let root = &mut self.roots[self.tensors[tensor].root];
        (root.filled, root.values) = ((bytes > 0).then_some(bytes), vec![Some(0); 160]);
        Some(())
    }

    pub fn finalize(&mut self, start: u32, end: u32) -> Option<()> {
        require(!self.allocated && start <= end && self.tensors.iter().all(|t| self.fits(t)))?;
        let former = self.window.replace((start, end));
        let has_room = self.every_root_has_room();
        if !has_room {
            self.window = former;
        }
        require(has_room)
    }

    pub fn allocate(&mut self) -> Option<()> {
        require(!self.allocated && self.window.is_some())?;
        self.allocated = true;
        for root in self.roots.iter_mut().filter(|root| root.managed()) {
            (root.values, root.spent) = (vec![Some(root.ones.into()); 40], false);
        }
        for tensor in &mut self.tensors {
            tensor.declared = (tensor.shape, tensor.offset);
        }
        self.lose_handed(|_, _| true);
        Some(())
    }

    pub fn deallocate(&mut self) {
        if self.allocated {
            self.restore_sizes();
        }
        (self.allocated, self.now) = (false, None);
        self.roots.iter_mut().for_each(|root| root.filled = None);
    }

    /// The orders of the window at which a root is used.
    pub fn uses(&self, root: &Root) -> Vec<u32> {
        let Some((start, end)) = self.window else {
            return Vec::new();
        };
        root.orders
            .range(start..=end)
            .copied()
            .chain(root.persists.then_some(end + 1))
            .collect()
    }

    pub fn can_begin(&self, order: u32) -> bool {
        let extra = u32::from(self.roots.iter().any(|root| root.persists));
        self.allocated
            && self
                .window
                .is_some_and(|(start, end)| (start..=end + extra).contains(&order))
    }

    pub fn is_valid(&self, root: &Root, order: Option<u32>) -> bool {
        let uses = self.uses(root);
        match (root.managed(), root.long_term()) {
            (false, _) => root.filled.unwrap_or(0) >= self.bytes(root),
            (_, true) => self.allocated && self.is_placed(root),
            _ if self.is_handed(root) => order.is_some_and(|o| self.is_kept_in_graph_of(root, o)),
            _ => {
                order.is_some_and(|o| uses.iter().any(|&u| u <= o) && uses.iter().any(|&u| u >= o))
            }
        }
    }

    pub fn is_placed(&self, root: &Root) -> bool {
        match root.long_term() {
            true => root.persists || !root.orders.is_empty(),
            false => root.managed() && !self.uses(root).is_empty(),
        }
    }

    pub fn go_to(&mut self, order: u32, begins: bool) -> Option<()> {
        require(self.can_begin(order))?;
        let restarts = self
            .now
            .is_none_or(|now| order < now || order == now && begins && self.ended);
        for index in 0..self.roots.len() {
            let survives = !restarts && self.is_valid(&self.roots[index], self.now);
            let handed = self.is_handed(&self.roots[index]);
            let root = &mut self.roots[index];
            if root.managed() && !root.long_term() && !handed && !survives {
                root.values.fill(root.ones.then_some(1));
                root.spent = false;
            }
        }
        self.lose_handed(|oracle, root| !oracle.is_kept_in_graph_of(root, order));
        self.ended &= !restarts && self.now == Some(order);
        self.now = Some(order);
        Some(())
    }

    /// Notes that the host has no more use for what was last used at `order`.
    pub fn let_go(&mut self, order: u32) {
        for index in 0..self.roots.len() {
            let root = &self.roots[index];
            let is_last = self.now == Some(order) && self.uses(root).last() == Some(&order);
            self.roots[index].spent |= is_last && !root.long_term() && !root.persists;
        }
    }

    pub fn end(&mut self, order: u32) -> Option<()> {
        require(self.now == Some(order))?;
        self.ended = true;
        self.let_go(order);
        Some(())
    }
}
