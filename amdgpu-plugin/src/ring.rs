//! Reuse of things that are slow to make.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use plugin_api::Result;

/// Lends items in turn. An item is free again when its last borrower drops it, so there is no
/// step that could return one too early.
pub(crate) struct Ring<T>(Mutex<VecDeque<Arc<T>>>);

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Ring<T> {
    /// Gives a free item. If there is none, `grow` is told how many exist and makes more.
    pub fn lend(&self, grow: impl FnOnce(usize) -> Result<Vec<T>>) -> Result<Arc<T>> {
        let mut items = self.0.lock();
        // The front was lent longest ago, so the search nearly always ends there.
        match items
            .iter_mut()
            .position(|item| Arc::get_mut(item).is_some())
        {
            Some(free) => items.rotate_left(free),
            None => {
                for item in grow(items.len())? {
                    items.push_front(Arc::new(item));
                }
            }
        }
        let item = items[0].clone();
        items.rotate_left(1);
        Ok(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_lent_again_only_after_its_last_borrower() {
        let ring = Ring::default();
        let lend = || ring.lend(|count| Ok(vec![count])).unwrap();
        let first = lend();
        let dependent = first.clone();
        drop(first);
        let second = lend();
        assert_eq!((*dependent, *second), (0, 1));
        drop(dependent);
        assert_eq!(*lend(), 0);
    }
}
