//! Expands a construct's clauses into one flat list of items, and mends what compilers leave out.

use super::{Clause, MapList, MapType, Mapper, Name};
use crate::events::Activity;
use crate::failure::{Failure, Outcome};
use crate::mapping::{Item, Plan, Role, Section};

const MOST_DIMENSIONS: i64 = 16;

#[repr(C)]
struct Dimension {
    offset: usize,
    count: usize,
    stride: usize,
}

impl MapList {
    /// Fills the plan with one item for each clause, followed by those that the clauses expand to.
    ///
    /// # Safety
    /// The list is a compiler's, and what it names is alive.
    pub(crate) unsafe fn expand(&self, plan: &mut Plan, activity: Activity) -> Outcome {
        plan.items.clear();
        plan.clauses = self.count as usize;
        let unusual = MapType::NON_CONTIGUOUS | MapType::ATTACH | MapType::PTR_AND_OBJ;
        let mut first_unusual = plan.clauses;
        // SAFETY: as the caller promises, and the indices are the list's.
        unsafe {
            for index in 0..plan.clauses {
                let (clause, mapper) = self.clause(index);
                plan.items.push(read_item(clause, activity)?);
                if clause.flags.has(unusual) || clause.flags.parent().is_some() || mapper.is_some()
                {
                    first_unusual = first_unusual.min(index);
                }
            }
            for index in first_unusual..plan.clauses {
                let (clause, mapper) = self.clause(index);
                expand_clause(plan, index, clause, mapper, activity)?;
            }
        }
        Ok(())
    }

    #[inline]
    unsafe fn clause(&self, index: usize) -> (Clause, Option<Mapper>) {
        // SAFETY: the caller keeps the index below `count`, which is the length of each array.
        unsafe {
            let name = if self.names.is_null() {
                Name::default()
            } else {
                *self.names.add(index)
            };
            let mapper = if self.mappers.is_null() {
                None
            } else {
                *self.mappers.add(index)
            };
            let (base, begin) = (*self.bases.add(index), *self.begins.add(index));
            (
                Clause {
                    base,
                    begin,
                    size: *self.sizes.add(index),
                    flags: *self.types.add(index),
                    name,
                },
                mapper,
            )
        }
    }
}

#[inline(always)]
unsafe fn read_item(clause: Clause, activity: Activity) -> Outcome<Item> {
    let Clause {
        base,
        begin,
        size,
        flags,
        name,
    } = clause;
    let mut item = Item::new(
        Role::Map,
        base,
        Section {
            begin,
            bytes: size as usize,
            name,
        },
        flags,
    );
    if flags.has(MapType::LITERAL) {
        item.role = Role::Literal;
        // A lambda's captured reference: the base is the field, and the begin is its value.
        if flags.has(MapType::PTR_AND_OBJ) && flags.has(MapType::IMPLICIT) {
            (item.role, item.pointer, item.base) = (Role::Capture, base, begin);
        }
        return Ok(item);
    }
    if size < 0 || begin.checked_add(size as usize).is_none() {
        return Err(Failure::ImpossibleSize(item.section).into());
    }
    if flags.has(MapType::PRIVATE) {
        item.role = Role::Private;
    } else if flags.has(MapType::ATTACH) {
        item.role = Role::Attach;
    }
    // At an exit the pointer may be gone already, and its value is not needed.
    let entering = matches!(activity, Activity::Region | Activity::EnterData);
    if entering && flags.has(MapType::PTR_AND_OBJ | MapType::ATTACH) && base != 0 {
        // SAFETY: with either flag the base is the address of a pointer in the program's data.
        (item.pointer, item.base) = (base, unsafe { (base as *const usize).read_unaligned() });
    }
    Ok(item)
}

unsafe fn expand_clause(
    plan: &mut Plan,
    index: usize,
    clause: Clause,
    mapper: Option<Mapper>,
    activity: Activity,
) -> Outcome {
    let (
        Plan {
            items, components, ..
        },
        flags,
    ) = (plan, clause.flags);
    let whole = items[index];
    match (whole.role, mapper) {
        (Role::Map, _) if flags.has(MapType::NON_CONTIGUOUS) => {
            items[index].role = Role::Literal;
            if !(1..=MOST_DIMENSIONS).contains(&clause.size) {
                return Err(Failure::other(
                    "the compiler did not pass on how many dimensions this strided section has: give its lengths as constants",
                ));
            }
            // SAFETY: for such a clause the begin and size are those of a list of dimensions.
            let dimensions = unsafe {
                std::slice::from_raw_parts(clause.begin as *const Dimension, clause.size as usize)
            };
            push_strided(items, &whole, clause.base, dimensions);
        }
        (Role::Map, Some(mapper)) => {
            items[index].role = Role::Lookup;
            // SAFETY: the mapper is the compiler's, and so is what it makes.
            unsafe {
                for &component in components.of(mapper, clause) {
                    items.push(read_item(inherit(component, &whole), activity)?);
                }
            }
        }
        // clang writes `map(p, p[:n])` as this one clause, and counts on `p` getting storage.
        (Role::Map, None) if flags.has(MapType::PTR_AND_OBJ) => {
            let by_value = activity == Activity::Region && flags.has(MapType::TARGET_PARAM);
            let covered = flags.parent().is_some()
                || items[..index].last().is_some_and(|before| {
                    before.role == Role::Map && before.section.range().contains(&clause.base)
                });
            if !by_value && !covered && clause.base != 0 {
                let pointer = Section {
                    begin: clause.base,
                    bytes: size_of::<usize>(),
                    name: clause.name,
                };
                let modifiers = flags & (MapType::DELETE | MapType::CLOSE | MapType::HOLD);
                items.push(Item::new(Role::Pointer, clause.base, pointer, modifiers));
            }
        }
        (Role::Map, None) => {
            if let Some(parent) = flags.parent().filter(|&parent| parent < index) {
                cover_member(&mut items[parent], &whole);
            }
        }
        // A private copy of a pointer or descriptor, which points to the device's data.
        (Role::Private, _) if flags.has(MapType::ATTACH) => {
            let target = Section {
                bytes: 0,
                ..whole.section
            };
            let mut capture =
                Item::new(Role::Capture, whole.base, target, MapType::member_of(index));
            capture.pointer = whole.pointer;
            items.push(capture);
            let copy = Section {
                begin: clause.base,
                ..whole.section
            };
            items[index] = Item::new(Role::Private, clause.base, copy, flags | MapType::TO);
        }
        _ => {}
    }
    Ok(())
}

/// Mappers pass on the map type but drop the modifiers, which apply to their clauses too.
fn inherit(component: Clause, whole: &Item) -> Clause {
    let mut modifiers = MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::HOLD;
    if whole.section.range().contains(&component.begin) {
        modifiers = modifiers | MapType::PRESENT;
    }
    let flags = (component.flags | whole.flags & modifiers)
        .without(MapType::TARGET_PARAM | MapType::RETURN_PARAM);
    let name = if component.name == Name::default() {
        whole.section.name
    } else {
        component.name
    };
    Clause {
        flags,
        name,
        ..component
    }
}

/// Members of one struct need one block, and clang's entry for that block can stop short of one.
fn cover_member(parent: &mut Item, member: &Item) {
    let only_allocates = parent.role == Role::Map
        && !parent
            .flags
            .has(MapType::TO | MapType::FROM | MapType::PTR_AND_OBJ);
    if only_allocates
        && parent.base == member.base
        && parent.section.bytes > 0
        && member.section.bytes > 0
    {
        let (old, new) = (parent.section.range(), member.section.range());
        parent.section.begin = old.start.min(new.start);
        parent.section.bytes = old.end.max(new.end) - parent.section.begin;
    }
}

/// Adds the contiguous pieces of a strided section. The last dimension stands for one element.
fn push_strided(items: &mut Vec<Item>, whole: &Item, base: usize, dimensions: &[Dimension]) {
    let Some((element, mut outer)) = dimensions.split_last() else {
        return;
    };
    // The compiler gives an offset in elements but a stride with the step multiplied in, so only
    // the innermost dimension's unit is known. The others are taken to start at a whole step.
    let unit = |index: usize| {
        if index + 1 == outer.len() {
            element.stride
        } else {
            outer[index].stride
        }
    };
    let first = (0..outer.len()).fold(base, |at, index| {
        at.wrapping_add(outer[index].offset.wrapping_mul(unit(index)))
    });
    let mut bytes = element.count * element.stride;
    while let Some((inner, rest)) = outer
        .split_last()
        .filter(|(inner, _)| inner.stride == bytes)
    {
        (bytes, outer) = (bytes * inner.count, rest);
    }
    fn walk(outer: &[Dimension], begin: usize, piece: &mut impl FnMut(usize)) {
        let Some((dimension, inner)) = outer.split_first() else {
            return piece(begin);
        };
        for step in 0..dimension.count {
            walk(
                inner,
                begin.wrapping_add(step.wrapping_mul(dimension.stride)),
                piece,
            );
        }
    }
    walk(outer, first, &mut |begin| {
        items.push(Item::new(
            Role::Map,
            base,
            Section {
                begin,
                bytes,
                ..whole.section
            },
            whole.flags,
        ));
    });
}
