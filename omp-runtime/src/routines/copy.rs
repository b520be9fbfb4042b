//! Copying and filling, between any two devices and the host.

use outboard::Address;
use outboard::internal::Placement;

use super::memory::allocation_at;
use crate::device::Device;
use crate::events::{Activity, Event, Scope, Side};
use crate::failure::{Failure, Outcome};
use crate::registry;

/// One array of a rectangular copy, and the corner of the part that is copied, in elements.
#[derive(Clone, Copy)]
pub struct Rectangle<'a> {
    pub device: i64,
    pub address: Address,
    pub dimensions: &'a [usize],
    pub offsets: &'a [usize],
}

/// Each end is a device number, an address and an offset.
///
/// # Safety
/// Both ranges are valid.
pub unsafe fn copy(
    to: (i64, Address, usize),
    from: (i64, Address, usize),
    bytes: usize,
) -> Outcome {
    let devices = (registry::select(to.0)?, registry::select(from.0)?);
    if bytes == 0 {
        return Ok(());
    }
    let to = locate("destination", devices.0, to.1, to.2, bytes)?;
    let from = locate("source", devices.1, from.1, from.2, bytes)?;
    // SAFETY: as the caller promises.
    unsafe {
        copy_rows(
            "omp_target_memcpy",
            to,
            from,
            bytes,
            &mut std::iter::once((0, 0)),
        )
    }
}

/// Copies `volume` elements in each dimension.
///
/// # Safety
/// Both arrays are valid.
pub unsafe fn copy_rectangle(
    to: Rectangle<'_>,
    from: Rectangle<'_>,
    volume: &[usize],
    element_bytes: usize,
) -> Outcome {
    let devices = (registry::select(to.device)?, registry::select(from.device)?);
    if is_empty(volume, element_bytes)? {
        return Ok(());
    }
    let (to_layout, from_layout) = (
        to.layout("destination", volume, element_bytes)?,
        from.layout("source", volume, element_bytes)?,
    );
    let to = locate(
        "destination",
        devices.0,
        to.address,
        to_layout.first,
        to_layout.span,
    )?;
    let from = locate(
        "source",
        devices.1,
        from.address,
        from_layout.first,
        from_layout.span,
    )?;

    // Inner dimensions that both sides copy whole make one longer row.
    let (mut outer, mut row_bytes) = (volume.len(), element_bytes);
    while outer > 0
        && [&to_layout, &from_layout]
            .iter()
            .all(|layout| layout.strides[outer - 1] == row_bytes)
    {
        outer -= 1;
        row_bytes *= volume[outer];
    }
    let mut rows = (0..volume[..outer].iter().product()).map(|mut row: usize| {
        (0..outer).rev().fold((0, 0), |(to, from), axis| {
            let index = row % volume[axis];
            row /= volume[axis];
            (
                to + index * to_layout.strides[axis],
                from + index * from_layout.strides[axis],
            )
        })
    });
    // SAFETY: as the caller promises; the rows lie inside the arrays.
    unsafe { copy_rows("omp_target_memcpy_rect", to, from, row_bytes, &mut rows) }
}

/// # Safety
/// The range is valid.
pub unsafe fn fill(device: i64, address: Address, value: u8, bytes: usize) -> Outcome {
    const PATTERN_BYTES: usize = 32 << 20;
    let device = registry::select(device)?;
    if bytes == 0 {
        return Ok(());
    }
    let Some(device) = locate("destination", device, address, 0, bytes)?.0 else {
        // SAFETY: as the caller promises.
        unsafe { (address as *mut u8).write_bytes(value, bytes) };
        return Ok(());
    };
    let pattern = vec![value; bytes.min(PATTERN_BYTES)];
    device.with_lane(|lane| {
        for offset in (0..bytes).step_by(PATTERN_BYTES) {
            let (to, piece) = (
                address + offset as Address,
                pattern.len().min(bytes - offset),
            );
            // SAFETY: the piece lies in the caller's range, and the pattern outlives the wait.
            unsafe {
                lane.stream
                    .upload(to, pattern.as_ptr(), piece, Placement::ALONE)
            }?;
        }
        Ok(lane.stream.wait()?)
    })
}

fn is_empty(volume: &[usize], element_bytes: usize) -> Outcome<bool> {
    if volume.is_empty() || element_bytes == 0 {
        return Err(Failure::other(
            "the number of dimensions and the element size must be positive",
        ));
    }
    Ok(volume.contains(&0))
}

/// Refuses now what [`copy`] or [`fill`] would refuse later of one end.
pub fn check_range(role: &str, end: (i64, Address, usize), bytes: usize) -> Outcome {
    let device = registry::select(end.0)?;
    if bytes > 0 {
        locate(role, device, end.1, end.2, bytes)?;
    }
    Ok(())
}

/// Refuses a range that cannot exist, or that runs out of an allocation that we know.
fn locate(
    role: &str,
    device: Option<&'static Device>,
    address: Address,
    offset: usize,
    bytes: usize,
) -> Outcome<Side> {
    if address == 0 {
        return Err(Failure::other(format!("the {role} is null")));
    }
    let end = offset.checked_add(bytes).and_then(|span| {
        isize::try_from(span)
            .ok()?
            .checked_add_unsigned(address as usize)
    });
    let end = end.ok_or_else(|| {
        Failure::other(format!(
            "{bytes} bytes at offset {offset} of the {role} overflow the address space"
        ))
    })?;
    if let Some((start, size)) = device.and_then(|device| allocation_at(device, address))
        && end as Address > start + size as Address
    {
        let offset = address - start + offset as Address;
        return Err(Failure::other(format!(
            "{bytes} bytes at offset {offset} do not fit in the {role}, an allocation of {size}"
        )));
    }
    Ok((device, address + offset as Address))
}

/// Copies `bytes` at each pair of offsets.
unsafe fn copy_rows(
    routine: &'static str,
    to: Side,
    from: Side,
    bytes: usize,
    rows: &mut dyn Iterator<Item = (usize, usize)>,
) -> Outcome {
    let mut rows = rows.map(|offsets| (to.1 + offsets.0 as Address, from.1 + offsets.1 as Address));
    let Some(device) = from.0.or(to.0) else {
        // SAFETY: the caller vouches for every row.
        rows.for_each(|(to, from)| unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) });
        return Ok(());
    };
    let peer = to.0.map(Device::handle).transpose()?;
    let scope = Scope::new(device, Activity::Routine(routine));
    device.with_lane(|lane| {
        rows.try_for_each(|(destination, source)| {
            let event = |phase| Event::Copy {
                phase,
                to: (to.0, destination),
                from: (from.0, source),
                bytes,
            };
            // SAFETY: the caller vouches for every row, and the wait follows.
            scope.around(event, || unsafe {
                match (peer, from.0) {
                    (Some(peer), Some(_)) => lane.stream.copy(peer, destination, source, bytes),
                    (Some(_), None) => lane.stream.upload(
                        destination,
                        source as *const u8,
                        bytes,
                        Placement::ALONE,
                    ),
                    (None, _) => lane.stream.download(
                        destination as *mut u8,
                        source,
                        bytes,
                        Placement::ALONE,
                    ),
                }
            })
        })?;
        lane.stream.wait()?;
        lane.report_timings(&scope);
        Ok(())
    })
}

/// Where a rectangle lies in its array, in bytes.
struct Layout {
    strides: Vec<usize>,
    first: usize,
    span: usize,
}

impl Rectangle<'_> {
    /// Refuses now what [`copy_rectangle`] would refuse later of this end.
    pub fn check(&self, role: &str, volume: &[usize], element_bytes: usize) -> Outcome {
        let (mut first, mut span) = (0, 0);
        if !is_empty(volume, element_bytes)? {
            Layout { first, span, .. } = self.layout(role, volume, element_bytes)?;
        }
        check_range(role, (self.device, self.address, first), span)
    }

    fn layout(&self, role: &str, volume: &[usize], element_bytes: usize) -> Outcome<Layout> {
        let mut layout = Layout {
            strides: vec![0; volume.len()],
            first: 0,
            span: element_bytes,
        };
        let mut stride = element_bytes;
        for axis in (0..volume.len()).rev() {
            let (offset, count, extent) = (self.offsets[axis], volume[axis], self.dimensions[axis]);
            let next = stride
                .checked_mul(extent)
                .ok_or_else(|| Failure::other(format!("the size of the {role} overflows")))?;
            if offset.checked_add(count).is_none_or(|end| end > extent) {
                return Err(Failure::other(format!(
                    "{count} elements at offset {offset} do not fit in dimension {axis} of the {role}, which has {extent}"
                )));
            }
            layout.first += offset * stride;
            layout.span += (count - 1) * stride;
            layout.strides[axis] = std::mem::replace(&mut stride, next);
        }
        Ok(layout)
    }
}
