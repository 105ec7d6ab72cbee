// Has the compiler describe a kernel's parameters, in the numbers that `_interface.py` reads.
// The backend provides `say<N>()`, which leaves N in the assembly, and `note_start`.
struct __half;
struct __nv_bfloat16;

namespace __kb {
enum { OTHER, SCALAR, BFLOAT, POINTER, VOID, ARRAY, RECORD, FIELD, END };
#define __KB_INLINE __device__ __forceinline__

template <long long... N> __KB_INLINE void tell() { (say<N>(), ...); }
template <class T> struct Type {};
template <int N> struct Number {};
template <class T> struct Plain { using type = T; static constexpr bool is_const = false; };
template <class T> struct Plain<volatile T> : Plain<T> {};
template <class T> struct Plain<const T> : Plain<T> { static constexpr bool is_const = true; };
template <class T> struct Plain<const volatile T> : Plain<const T> {};
template <class T> __KB_INLINE void describe();

template <class M, class C> __device__ void is_member(M C::*, char (*)[sizeof(M)] = nullptr);
template <class T, int N> __KB_INLINE void field(Number<N>, ...) {}
#define __KB_FIELD(N, name, IS_BITS)                                                      \
    template <class T> __KB_INLINE auto field(Number<N>, int)                             \
        -> decltype(is_member(&T::name)) {                                                \
        tell<FIELD, N, offsetof(T, name)>();                                              \
        describe<decltype(T::name)>();                                                    \
    }                                                                                     \
    template <class T> __KB_INLINE auto field(Number<N>, long)                            \
        -> decltype(void(((T*)0)->name)) {                                                \
        if constexpr (IS_BITS) tell<FIELD, N, 0, OTHER>();                                \
    }
__KB_FIELDS(__KB_FIELD)

template <class T> __KB_INLINE auto shape(Type<T>, long) -> decltype(void(sizeof(T))) {
    if constexpr (__is_enum(T)) {
        describe<__underlying_type(T)>();
    } else if constexpr (__is_class(T) && !__is_polymorphic(T)) {
        tell<RECORD, sizeof(T), alignof(T)>();
#define __KB_TRY(N, name, IS_BITS) field<T>(Number<N>(), 0);
        __KB_FIELDS(__KB_TRY)
        tell<END>();
    } else {
        tell<OTHER>();
    }
}
template <class T> __KB_INLINE void shape(Type<T>, ...) { tell<OTHER>(); }
template <class T, size_t N> __KB_INLINE void shape(Type<T[N]>, int) {
    tell<ARRAY, N>();
    describe<T>();
}
#ifdef __HIPCC_RTC__
// The first four names are x, y, z and w. A vector's other member, `data`, lies over them.
template <class T, unsigned N> __KB_INLINE void shape(Type<HIP_vector_type<T, N>>, int) {
    using V = HIP_vector_type<T, N>;
    tell<RECORD, sizeof(V), alignof(V)>();
    field<V>(Number<0>(), 0), field<V>(Number<1>(), 0);
    field<V>(Number<2>(), 0), field<V>(Number<3>(), 0);
    tell<END>();
}
#endif
template <class T> __KB_INLINE void shape(Type<T&>, int) { tell<OTHER>(); }
__KB_INLINE void shape(Type<void>, int) { tell<VOID>(); }
__KB_INLINE void shape(Type<__nv_bfloat16>, int) { tell<BFLOAT>(); }
__KB_INLINE void shape(Type<__half>, int) { tell<SCALAR, 'f', 2>(); }
#define __KB_SCALAR(T, kind) \
    __KB_INLINE void shape(Type<T>, int) { tell<SCALAR, kind, sizeof(T)>(); }
#define __KB_INTEGERS(T) __KB_SCALAR(signed T, 'i') __KB_SCALAR(unsigned T, 'u')
__KB_SCALAR(bool, 'b') __KB_SCALAR(float, 'f') __KB_SCALAR(double, 'f')
__KB_SCALAR(char, (char)-1 < 0 ? 'i' : 'u')
__KB_INTEGERS(char) __KB_INTEGERS(short) __KB_INTEGERS(int) __KB_INTEGERS(long)
__KB_INTEGERS(long long)

template <class T> __KB_INLINE void describe() { shape(Type<typename Plain<T>::type>(), 0); }

template <class T> __KB_INLINE void parameter(Type<T>) { describe<T>(); }
template <class T> __KB_INLINE void parameter(Type<T*>) {
    tell<POINTER, Plain<T>::is_const>();
    describe<T>();
}
template <class... T> __KB_INLINE void parameters(Type<void(T...)>) { (parameter(Type<T>()), ...); }

template <int NUMBER, class Signature> __KB_INLINE void enter() {
    tell<NUMBER>();
    parameters(Type<Signature>());
    note_start(NUMBER);
}
}
