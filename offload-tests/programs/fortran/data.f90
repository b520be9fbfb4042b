! Allocatables, pointers, derived types, array sections and module variables in map clauses.

module device_table
  implicit none
  integer :: table(4)
  !$omp declare target link(table)
end module

program data
  implicit none
  type :: inner
    integer :: count
    real :: weights(4)
  end type
  type :: outer
    integer :: before
    type(inner) :: nested
    integer :: values(8)
    integer :: after
  end type

  call prove_device()
  call allocatables()
  call allocatable_kept_on_the_device()
  call pointers()
  call assumed_shape()
  call whole_derived_type()
  call members()
  call array_of_derived_types()
  call sections()
  call module_variable()

contains
#include "check.inc"

  subroutine allocatables()
    integer, allocatable :: input(:), grid(:, :), scalar
    integer :: i, j
    allocate (input(-2:5), grid(3, 0:3), scalar)
    input = [(i, i=-2, 5)]
    scalar = 7
    !$omp target map(to: input, scalar) map(from: grid)
    do j = 0, 3
      do i = 1, 3
        grid(i, j) = input(i - 3) + 10*j
      end do
    end do
    grid(1, 0) = scalar*lbound(input, 1)
    input(5) = 0
    !$omp end target
    call expect(all(grid(:, 1:) == reshape([((i - 3 + 10*j, i=1, 3), j=1, 3)], [3, 3])), 'a from array')
    call expect(grid(1, 0) == -14, 'a scalar allocatable, and bounds on the device')
    call expect(input(5) == 5, 'a to array is not copied back')
    ! This crashes if a descriptor has come back with the device's address in it.
    deallocate (input, grid, scalar)
  end subroutine

  subroutine allocatable_kept_on_the_device()
    integer, allocatable :: kept(:)
    allocate (kept(4))
    kept = 1
    !$omp target enter data map(to: kept)
    kept = 2
    !$omp target
    kept(1) = kept(2) + 10
    !$omp end target
    call expect(all(kept == 2), 'a present allocatable is not copied')
    !$omp target update from(kept)
    call expect(all(kept == [11, 1, 1, 1]), 'update from')
    kept = 3
    !$omp target update to(kept)
    !$omp target
    kept(4) = kept(3) + 20
    !$omp end target
    kept = 4
    !$omp target exit data map(from: kept)
    call expect(all(kept == [3, 3, 3, 23]), 'update to, and exit data')
    deallocate (kept)
  end subroutine

  subroutine pointers()
    integer, target :: storage(6)
    integer, pointer :: view(:)
    storage = 0
    view => storage(3:5)
    !$omp target map(tofrom: view)
    view(1) = 1
    view(3) = size(view)
    !$omp end target
    call expect(all(storage == [0, 0, 1, 0, 3, 0]), 'a pointer to a section')
    call expect(associated(view, storage(3:5)), 'the pointer keeps its target')
  end subroutine

  subroutine assumed_shape()
    integer :: short(2), long(5)
    short = 1
    long = 2
    call add_size_to_last(short)
    call add_size_to_last(long)
    call expect(all(short == [1, 3]) .and. all(long == [2, 2, 2, 2, 7]), 'assumed shape')
  end subroutine

  subroutine add_size_to_last(values)
    integer :: values(:)
    !$omp target map(tofrom: values)
    values(size(values)) = values(size(values)) + size(values)
    !$omp end target
  end subroutine

  subroutine whole_derived_type()
    type(outer) :: whole
    whole = outer(1, inner(2, 0.5), 3, 4)
    !$omp target map(tofrom: whole)
    whole%nested%weights(4) = whole%nested%weights(1)*whole%nested%count
    whole%after = whole%before + whole%values(8)*10
    !$omp end target
    call expect(whole%nested%weights(4) == 1.0 .and. whole%after == 31, 'a whole derived type')
  end subroutine

  subroutine members()
    type(outer) :: part
    part = outer(1, inner(2, 0.5), 3, 4)
    !$omp target map(to: part%nested%count) map(tofrom: part%values(2:4))
    part%values(2) = part%nested%count
    part%values(4) = part%values(3) + 1
    part%nested%count = 0
    !$omp end target
    call expect(all(part%values == [3, 2, 3, 4, 3, 3, 3, 3]), 'a section of a member')
    call expect(part%nested%count == 2 .and. part%after == 4, 'other members stay')
  end subroutine

  subroutine array_of_derived_types()
    type(inner), allocatable :: items(:)
    integer :: i
    allocate (items(3))
    items = [(inner(i, 0.0), i=1, 3)]
    !$omp target map(tofrom: items)
    do i = 1, 3
      items(i)%weights(i) = items(i)%count
    end do
    !$omp end target
    call expect(all([(items(i)%weights(i) == i, i=1, 3)]), 'an array of derived types')
  end subroutine

  subroutine sections()
    integer :: line(10), plane(4, 5), i
    integer, allocatable :: heap(:)
    allocate (heap(10))
    line = [(i, i=1, 10)]
    heap = -1
    plane = -1
    !$omp target map(to: line(4:7)) map(from: heap(3:6), plane(:, 2:3))
    do i = 1, 4
      heap(i + 2) = line(i + 3)
      plane(i, 2) = i
      plane(i, 3) = line(7)
    end do
    !$omp end target
    call expect(all(heap == [-1, -1, 4, 5, 6, 7, -1, -1, -1, -1]), 'a section of an allocatable')
    call expect(all(plane(:, 2) == [1, 2, 3, 4]) .and. all(plane(:, 3) == 7), 'whole columns')
    call expect(all(plane(:, [1, 4, 5]) == -1), 'other columns stay')
  end subroutine

  subroutine module_variable()
    use device_table
    table = [1, 2, 3, 4]
    !$omp target map(tofrom: table)
    table(1) = table(3) + table(4)
    !$omp end target
    call expect(all(table == [7, 2, 3, 4]), 'declare target link')
  end subroutine
end program
