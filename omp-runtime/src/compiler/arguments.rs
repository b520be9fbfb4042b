//! The arguments of a construct, and their expansion into one flat list of items.

use std::ffi::c_void;

use super::{MapType, Name};
use crate::failure::{Failure, Outcome};
use crate::mapping::{Item, Role, Section};

/// The function that the compiler makes of a `declare mapper` directive.
pub type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, i64, MapType, Name);

/// The parallel arrays that describe a construct's clauses. `names` and `mappers` may be null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MapList {
    pub count: u32,
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const i64,
    pub types: *const MapType,
    pub names: *const Name,
    pub mappers: *const Option<Mapper>,
}

/// What `__tgt_target_kernel` is given.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelArguments {
    pub version: u32,
    pub count: u32,
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const i64,
    pub types: *const MapType,
    pub names: *const Name,
    pub mappers: *const Option<Mapper>,
    pub trip_count: u64,
    pub flags: u64,
    /// 0 leaves the choice to the runtime, and -1 stands for a region without `teams`.
    pub teams: [i32; 3],
    pub threads: [i32; 3],
    pub dynamic_shared_bytes: u32,
}

impl KernelArguments {
    pub const NOWAIT: u64 = 1;
    /// A CUDA-language launch, whose arrays mean something else.
    const CUDA: u64 = 2;

    #[must_use]
    pub fn list(&self) -> MapList {
        let Self {
            count,
            bases,
            begins,
            sizes,
            types,
            names,
            mappers,
            ..
        } = *self;
        MapList {
            count,
            bases,
            begins,
            sizes,
            types,
            names,
            mappers,
        }
    }

    /// Whether the kernel's first parameter is the launch environment.
    pub(crate) fn has_launch_environment(&self) -> bool {
        self.version >= 3
    }

    pub(crate) fn check(&self) -> Outcome {
        if !(2..=3).contains(&self.version) {
            let version = self.version;
            return Err(Failure::other(format!(
                "the kernel's arguments have version {version}, and only versions 2 and 3 are known: build with clang 16 to 22"
            )));
        }
        if self.flags & Self::CUDA != 0 {
            return Err(Failure::other(
                "this is a CUDA-language launch: build without -foffload-via-llvm",
            ));
        }
        Ok(())
    }
}

const MOST_DIMENSIONS: i64 = 16;

#[repr(C)]
struct Dimension {
    offset: usize,
    count: usize,
    stride: usize,
}

/// Collects what a user-defined mapper makes of one item.
pub struct MapperComponents<'a> {
    items: &'a mut Vec<Item>,
    whole: Item,
    first: usize,
    entering: bool,
    failure: Outcome,
}

impl MapperComponents<'_> {
    #[must_use]
    pub fn count(&self) -> usize {
        self.items.len() - self.first
    }

    /// # Safety
    /// The arguments are those that a mapper gave to `__tgt_push_mapper_component`.
    pub unsafe fn push(
        &mut self,
        base: usize,
        begin: usize,
        size: i64,
        flags: MapType,
        name: Name,
    ) {
        // Mappers pass on the map type but drop the modifiers, which apply to their clauses too.
        let mut inherited = MapType::ALWAYS | MapType::DELETE | MapType::CLOSE | MapType::HOLD;
        if self.whole.section.range().contains(&begin) {
            inherited = inherited | MapType::PRESENT;
        }
        let flags = (flags | self.whole.flags & inherited)
            .without(MapType::TARGET_PARAM | MapType::RETURN_PARAM);
        let name = if name == Name::default() {
            self.whole.section.name
        } else {
            name
        };
        // SAFETY: as the caller promises.
        match unsafe { read_item(base, begin, size, flags, name, self.entering) } {
            Ok(item) => self.items.push(item),
            Err(failure) => self.failure = Err(failure),
        }
    }
}

impl MapList {
    /// Fills `items` with one item for each clause, followed by those that the clauses expand to.
    /// Pointers in the program's data are read only when `entering`.
    ///
    /// # Safety
    /// The list is a compiler's, and what it names is alive.
    pub(crate) unsafe fn expand(&self, items: &mut Vec<Item>, entering: bool) -> Outcome {
        items.clear();
        let mut expands = false;
        for index in 0..self.count as usize {
            // SAFETY: each array has `count` elements.
            unsafe {
                let (base, begin, size, flags) = self.clause(index);
                let name = if self.names.is_null() {
                    Name::default()
                } else {
                    *self.names.add(index)
                };
                items.push(read_item(base, begin, size, flags, name, entering)?);
                expands |= flags.has(MapType::NON_CONTIGUOUS | MapType::ATTACH)
                    || self.mapper(index).is_some();
            }
        }
        if expands {
            for index in 0..self.count as usize {
                // SAFETY: as the caller promises.
                unsafe { self.expand_clause(index, items, entering) }?;
            }
        }
        Ok(())
    }

    unsafe fn clause(&self, index: usize) -> (usize, usize, i64, MapType) {
        // SAFETY: the caller keeps the index below `count`.
        unsafe {
            (
                *self.bases.add(index),
                *self.begins.add(index),
                *self.sizes.add(index),
                *self.types.add(index),
            )
        }
    }

    unsafe fn mapper(&self, index: usize) -> Option<Mapper> {
        if self.mappers.is_null() {
            return None;
        }
        // SAFETY: the caller keeps the index below `count`.
        unsafe { *self.mappers.add(index) }
    }

    unsafe fn expand_clause(&self, index: usize, items: &mut Vec<Item>, entering: bool) -> Outcome {
        let whole = items[index];
        // SAFETY: the index is one of the list's.
        let ((base, begin, size, flags), mapper) =
            unsafe { (self.clause(index), self.mapper(index)) };
        match (whole.role, mapper) {
            (Role::Map, _) if flags.has(MapType::NON_CONTIGUOUS) => {
                items[index].role = Role::Literal;
                if !(1..=MOST_DIMENSIONS).contains(&size) {
                    return Err(Failure::other(
                        "the compiler did not pass on how many dimensions this strided section has: give its lengths as constants",
                    ));
                }
                // SAFETY: for such an item the begin and size are those of a list of dimensions.
                let dimensions =
                    unsafe { std::slice::from_raw_parts(begin as *const Dimension, size as usize) };
                push_strided(items, &whole, base, dimensions);
            }
            (Role::Map, Some(mapper)) => {
                items[index].role = Role::Lookup;
                let mut components = MapperComponents {
                    first: items.len(),
                    items,
                    whole,
                    entering,
                    failure: Ok(()),
                };
                // SAFETY: the mapper is the compiler's, and calls back with the handle that we give it.
                unsafe {
                    mapper(
                        (&raw mut components).cast(),
                        base,
                        begin,
                        size,
                        flags,
                        whole.section.name,
                    )
                };
                return components.failure;
            }
            // A private copy of a pointer or descriptor, which points to the device's data.
            (Role::Private, _) if flags.has(MapType::ATTACH) => {
                let section = Section {
                    begin,
                    bytes: 0,
                    ..whole.section
                };
                let mut capture = Item::new(
                    Role::Capture,
                    whole.base,
                    section,
                    MapType::member_of(index),
                );
                capture.pointer = whole.pointer;
                items.push(capture);
                items[index] = Item::new(
                    Role::Private,
                    base,
                    Section {
                        begin: base,
                        ..whole.section
                    },
                    flags | MapType::TO,
                );
            }
            _ => {}
        }
        Ok(())
    }
}

unsafe fn read_item(
    base: usize,
    begin: usize,
    size: i64,
    flags: MapType,
    name: Name,
    entering: bool,
) -> Outcome<Item> {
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
    if entering && flags.has(MapType::PTR_AND_OBJ | MapType::ATTACH) && base != 0 {
        // SAFETY: with either flag the base is the address of a pointer in the program's data.
        (item.pointer, item.base) = (base, unsafe { (base as *const usize).read_unaligned() });
    }
    Ok(item)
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
