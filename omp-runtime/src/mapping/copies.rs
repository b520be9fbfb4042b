//! The copies of one construct in one direction, with each byte copied once.

use std::ops::Range;

use outboard::Address;
use outboard::internal::Placement;

use super::plan::Touch;
use super::table::Table;
use crate::compiler::Name;

pub(super) const POINTER_BYTES: usize = size_of::<Address>();

/// One contiguous range of one block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub host: Range<usize>,
    pub device: Address,
    pub name: Name,
    placement: Placement,
    touch: u32,
    /// Its attached pointers, among those of all the copies.
    attached: Range<u32>,
    pub stride: Stride,
}

/// Evenly spaced transfers of one size, as a strided section has, are copied as one rectangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    None,
    /// The first of that many rows, which stands for all of them.
    First {
        rows: u32,
        pitch: u32,
    },
    /// One of the later rows.
    Covered,
}

/// Fewer rows than this go faster one by one.
const FEWEST_ROWS: usize = 4;

/// A part of a transfer. The host's and the device's value of an attached pointer never replace
/// one another, so an upload writes the device value and a download passes over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    Bytes { host: usize, bytes: usize },
    Pointer(Address),
}

#[derive(Default)]
pub struct Copies {
    transfers: Vec<Transfer>,
    /// The host address and device value of attached pointers.
    attached: Vec<(usize, Address)>,
}

impl Transfer {
    /// The position of its block among the plan's touches.
    #[must_use]
    pub fn touch(&self) -> usize {
        self.touch as usize
    }

    fn absorb(&mut self, touch: u32, host: &Range<usize>) -> bool {
        let joins =
            touch == self.touch && host.start <= self.host.end && self.host.start <= host.end;
        if joins {
            self.host = self.host.start.min(host.start)..self.host.end.max(host.end);
        }
        joins
    }
}

impl Copies {
    /// In the order of the touches, and by address within each.
    #[must_use]
    pub fn transfers(&self) -> &[Transfer] {
        &self.transfers
    }

    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.transfers.is_empty()
    }

    /// Visits a transfer's pieces in order, with the device address and placement of each.
    #[inline]
    pub fn for_each_piece<E>(
        &self,
        transfer: &Transfer,
        mut visit: impl FnMut(Piece, Address, Placement) -> Result<(), E>,
    ) -> Result<(), E> {
        let Range { start, end } = transfer.host;
        let mut visit = |piece, from: usize, to: usize| {
            let slack = if to == end {
                transfer.placement.slack
            } else {
                0
            };
            let device = transfer
                .device
                .wrapping_add(from.wrapping_sub(start) as Address);
            visit(
                piece,
                device,
                Placement {
                    slack,
                    ..transfer.placement
                },
            )
        };
        let mut next = start;
        for &(pointer, value) in
            &self.attached[transfer.attached.start as usize..transfer.attached.end as usize]
        {
            if next < pointer {
                visit(
                    Piece::Bytes {
                        host: next,
                        bytes: pointer - next,
                    },
                    next,
                    pointer,
                )?;
            }
            next = pointer + POINTER_BYTES;
            visit(Piece::Pointer(value), pointer, next)?;
        }
        if next < end {
            visit(
                Piece::Bytes {
                    host: next,
                    bytes: end - next,
                },
                next,
                end,
            )?;
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.transfers.clear();
        self.attached.clear();
    }

    /// Asks for the part of a range that lies in a touched block.
    #[inline]
    pub(super) fn add(
        &mut self,
        touches: &mut [Touch],
        index: u32,
        host: Range<usize>,
        name: Name,
    ) {
        let touch = &mut touches[index as usize];
        let host = host.start.max(touch.mapping.begin)..host.end.min(touch.mapping.end);
        let latest = self.transfers.get_mut(touch.last_range as usize);
        if host.is_empty() || latest.is_some_and(|latest| latest.absorb(index, &host)) {
            return;
        }
        let name = if name == Name::default() {
            touch.mapping.name
        } else {
            name
        };
        touch.last_range = self.transfers.len() as u32;
        let placement = Placement::ALONE;
        self.transfers.push(Transfer {
            host,
            device: 0,
            name,
            placement,
            touch: index,
            attached: 0..0,
            stride: Stride::None,
        });
    }

    /// Merges the ranges, and fills in what the blocks know. Their storage must be assigned.
    pub(super) fn finish(&mut self, table: &Table, touches: &[Touch]) {
        let in_order = |earlier: &Transfer, later: &Transfer| {
            (earlier.touch, earlier.host.end) < (later.touch, later.host.start)
        };
        if !self.transfers.is_sorted_by(in_order) {
            self.transfers
                .sort_unstable_by_key(|transfer| (transfer.touch, transfer.host.start));
            self.transfers
                .dedup_by(|later, earlier| earlier.absorb(later.touch, &later.host));
        }
        for transfer in &mut self.transfers {
            let touch = &touches[transfer.touch()];
            let block = &table.blocks[touch.block];
            transfer.device = block.mapping.translate(transfer.host.start);
            if let Some(storage) = block.storage {
                let lease = &table.storage[storage].lease;
                // New storage is filled from low to high, so all that follows is still blank.
                let blank = lease.address + lease.bytes as Address
                    - block.mapping.translate(transfer.host.end);
                let slack = if touch.fresh { blank as usize } else { 0 };
                transfer.placement = Placement {
                    arena: lease.arena,
                    slack,
                };
            }
            if let Some(attachments) = &block.attachments {
                let first = self.attached.len() as u32;
                let reaching = transfer.host.start.saturating_sub(POINTER_BYTES - 1);
                attachments.copy_range(reaching..transfer.host.end, &mut self.attached);
                transfer.attached = first..self.attached.len() as u32;
            }
        }
        if self.transfers.len() >= FEWEST_ROWS {
            self.find_strides();
        }
    }

    fn find_strides(&mut self) {
        let mut rest = &mut self.transfers[..];
        while let [first, second, ..] = &*rest {
            let pitch = second.host.start.wrapping_sub(first.host.start);
            let is_row = |&(index, row): &(usize, &Transfer)| {
                row.touch == first.touch
                    && row.attached.is_empty()
                    && row.host.len() == first.host.len()
                    && row.host.start - first.host.start == index * pitch
            };
            let rows = rest.iter().enumerate().take_while(is_row).count();
            let taken = match u32::try_from(pitch) {
                Ok(pitch) if rows >= FEWEST_ROWS => {
                    rest[..rows]
                        .iter_mut()
                        .for_each(|row| row.stride = Stride::Covered);
                    rest[0].stride = Stride::First {
                        rows: rows as u32,
                        pitch,
                    };
                    rows
                }
                _ => 1,
            };
            rest = &mut rest[taken..];
        }
    }
}
