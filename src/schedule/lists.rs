//! Many short lists of indices in two allocations.

use std::ops::Index;

/// Lists numbered from zero.
#[derive(Clone, Debug)]
pub(super) struct Lists {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    /// Groups `(list, item)` pairs into `count` lists, keeping their order within each.
    pub fn group(count: usize, pairs: &[(usize, usize)]) -> Self {
        let mut starts = vec![0; count + 2];
        for &(list, _) in pairs {
            starts[list + 2] += 1;
        }
        for list in 2..starts.len() {
            starts[list] += starts[list - 1];
        }
        let mut items = vec![0; pairs.len()];
        for &(list, item) in pairs {
            items[starts[list + 1]] = item;
            starts[list + 1] += 1;
        }
        starts.pop();
        Self { starts, items }
    }
}

impl Index<usize> for Lists {
    type Output = [usize];

    fn index(&self, list: usize) -> &[usize] {
        &self.items[self.starts[list]..self.starts[list + 1]]
    }
}
