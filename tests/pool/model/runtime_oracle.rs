//! The oracle's rules for sizes that change, several graphs, devices and streams.

use super::calls::{NewSize, Setting};
use super::oracle::{Oracle, Root, Tensor, require};

#[derive(Default)]
pub struct Settings {
    pub resizable: bool,
    graphs: Vec<u32>,
    concurrent: bool,
    /// These two are by memory.
    on_device: [bool; 2],
    without_room: [Option<bool>; 2],
}

impl Settings {
    /// Whether they pose a constraint that some planners refuse.
    pub fn constrain(&self) -> bool {
        self.concurrent || self.without_room != [None; 2]
    }

    pub fn after_reset(&self) -> Self {
        Self {
            on_device: self.on_device,
            without_room: self.without_room,
            ..Self::default()
        }
    }
}

fn follow_parents(tensors: &mut [Tensor]) {
    for index in 0..tensors.len() {
        if let Some((parent, [row, column], _)) = tensors[index].window {
            let (start, stride) = (tensors[parent].offset, tensors[parent].stride());
            let tensor = &mut tensors[index];
            tensor.window = Some((parent, [row, column], stride));
            tensor.offset = match tensor.shape.contains(&0) {
                true => start,
                false => start + row * stride + column,
            };
        }
    }
}

impl Oracle {
    pub fn set(&mut self, setting: &Setting) -> Option<()> {
        require(!self.allocated)?;
        let settings = &mut self.settings;
        match *setting {
            Setting::Resizable => settings.resizable = true,
            Setting::Graphs(ref starts) => {
                require(starts.windows(2).all(|pair| pair[0] < pair[1]))?;
                settings.graphs = starts.clone();
            }
            Setting::Addressable {
                memory,
                addressable,
            } => settings.on_device[usize::from(memory)] = !addressable,
            Setting::Capacity { memory, none } => {
                settings.without_room[usize::from(memory)] = Some(none)
            }
            Setting::Concurrent(concurrent) => settings.concurrent = concurrent,
        }
        self.window = None;
        Some(())
    }

    pub fn add_orders(&mut self, tensor: usize, orders: &[u32]) -> Option<()> {
        require(!self.allocated)?;
        self.roots[self.tensors[tensor].root].orders.extend(orders);
        self.window = None;
        Some(())
    }

    fn placed(&self) -> impl Iterator<Item = &Root> {
        let roots = (0..self.tensors.len()).map(|tensor| self.root(tensor));
        roots.filter(|root| self.is_placed(root))
    }

    fn is_on_device(&self, root: &Root) -> bool {
        root.managed() && self.settings.on_device[usize::from(root.memory)]
    }

    pub fn every_root_has_room(&self) -> bool {
        self.placed().all(|root| {
            self.settings.without_room[usize::from(root.memory)] != Some(true)
                && !(self.is_on_device(root) && (root.ones || root.evicted))
        })
    }

    fn graph_of(&self, order: u32) -> usize {
        let end = self.window.map_or(0, |(_, end)| end);
        let starts = self.settings.graphs.iter();
        starts.filter(|&&start| start <= order.min(end)).count()
    }

    pub fn is_handed(&self, root: &Root) -> bool {
        let uses = self.uses(root);
        let apart = |pair: &[u32]| self.graph_of(pair[0]) != self.graph_of(pair[1]);
        root.managed() && !root.long_term() && uses.windows(2).any(apart)
    }

    pub fn is_kept_in_graph_of(&self, root: &Root, order: u32) -> bool {
        let (uses, graph) = (self.uses(root), self.graph_of(order));
        uses.iter().any(|&used| self.graph_of(used) <= graph)
            && uses.iter().any(|&used| self.graph_of(used) >= graph)
    }

    pub fn lose_handed(&mut self, is_lost: impl Fn(&Self, &Root) -> bool) {
        for index in 0..self.roots.len() {
            if self.is_handed(&self.roots[index]) && is_lost(self, &self.roots[index]) {
                let root = &mut self.roots[index];
                root.values.fill(root.ones.then_some(1));
                root.written = false;
            }
        }
    }

    /// Whether a tensor can be borrowed at `order`, at least by its offset.
    pub fn can_locate(&self, tensor: usize, order: u32, writes: bool) -> bool {
        let root = self.root(tensor);
        let is_ready = match self.is_handed(root) {
            true => writes || root.written || root.ones,
            false if !root.managed() || root.long_term() => true,
            false => !self.settings.concurrent || self.uses(root).contains(&order),
        };
        let fits = self.tensors[tensor].span().end <= self.length(root);
        self.is_valid(root, Some(order)) && is_ready && fits
    }

    pub fn can_lend(&self, tensor: usize, order: u32, writes: bool) -> bool {
        self.can_locate(tensor, order, writes) && !self.is_on_device(self.root(tensor))
    }

    /// Returns whether short-term roots move.
    pub fn resize(&mut self, sizes: &[NewSize]) -> Option<bool> {
        require(self.allocated && self.settings.resizable)?;
        let (mut tensors, mut moves, mut scrambled) = (self.tensors.clone(), false, Vec::new());
        for &(index, shape @ [rows, columns], offset) in sizes {
            let (root, tensor) = (self.root(index), &mut tensors[index]);
            require(offset.is_none() || root.owner != index && tensor.window.is_none())?;
            if root.owner == index {
                let [old_rows, old_columns] = tensor.shape;
                require(rows * columns <= tensor.declared.0.iter().product())?;
                let stays =
                    |row| columns.min(old_columns) == 0 || row * columns == row * old_columns;
                if !(0..rows.min(old_rows)).all(stays) {
                    require(!root.long_term())?;
                    scrambled.push(index);
                }
                moves |= rows * columns != old_rows * old_columns
                    && self.is_placed(root)
                    && !root.long_term()
                    && !self.is_handed(root);
            }
            (tensor.shape, tensor.offset) = (shape, offset.unwrap_or(tensor.offset));
        }
        require(!moves || self.now.is_none())?;
        follow_parents(&mut tensors);
        let former = std::mem::replace(&mut self.tensors, tensors);
        if !self.tensors.iter().all(|tensor| self.fits(tensor)) {
            self.tensors = former;
            return None;
        }
        self.lose_handed(|_, root| scrambled.contains(&root.owner));
        Some(moves)
    }

    pub fn restore_sizes(&mut self) {
        for tensor in &mut self.tensors {
            (tensor.shape, tensor.offset) = tensor.declared;
        }
        follow_parents(&mut self.tensors);
    }

    pub fn exchange(&mut self, memory: u8) -> Option<()> {
        require(self.allocated && self.now.is_none())?;
        require(memory == 0 || self.placed().any(|root| root.memory == memory))?;
        require(!self.settings.on_device[usize::from(memory)])?;
        let swaps = |root: &Root| root.evicted && !self.uses(root).is_empty();
        let settles = |root: &Root| root.memory == memory && root.long_term() && !swaps(root);
        require(!self.placed().any(settles))?;
        self.lose_handed(|_, root| root.memory == memory);
        Some(())
    }
}
