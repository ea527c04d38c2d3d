// The code that `attach` puts into the target. It runs at any address, and needs nothing more from `attach`.
// Its last words are the addresses of libc's functions, in the order of `FUNCTIONS` in loader.rs.

.pushsection .rodata.vramtrace_loader, "a"
.globl vramtrace_loader_start, vramtrace_loader_end
.hidden vramtrace_loader_start, vramtrace_loader_end
.balign 8

// A borrowed thread comes here. Below the red zone, its stack has a token, the flags with which a signal's handler
// lets its system call be made again, and its own next instruction.
// It starts a thread, and goes back with every register, its signal mask and errno as they were.
vramtrace_loader_start:
    // It comes to these two bytes if the kernel means it to make that call again, and otherwise after them.
    jmp .Lwas_waiting
    push 0
    jmp .Lsave
.Lwas_waiting:
    push 1
.Lsave:
    pushfq
    push rax
    push rcx
    push rdx
    push rsi
    push rdi
    push r8
    push r9
    push r10
    push r11
    push rbx
    push rbp
    mov rbp, rsp
    cld
    // The old mask is at 0, errno at 8, what calls return at 16, and the vector registers at 64.
    sub rsp, 4096 + 64
    and rsp, -64
    // The new thread inherits the mask, so no signal of the program's lands on it.
    xor edi, edi
    lea rsi, [rip + .Lblocked]
    mov rdx, rsp
    call .Lchange_mask
    // `xrstor` wants a header of zeros.
    lea rdi, [rsp + 64 + 512]
    xor eax, eax
    mov ecx, 64
    rep stosb
    mov eax, {vector_state}
    xor edx, edx
    xsave64 [rsp + 64]
    // Nor does it inherit floating-point traps.
    fninit
    ldmxcsr [rip + .Ldefault_mxcsr]
    call [rip + .Lerrno_location]
    mov rbx, rax
    mov eax, [rbx]
    mov [rsp + 8], eax
    lea rdi, [rsp + 16]
    xor esi, esi
    lea rdx, [rip + .Lthread]
    mov rcx, [rbp + 104]
    call [rip + .Lpthread_create]
    mov eax, [rsp + 8]
    mov [rbx], eax
    mov eax, {vector_state}
    xor edx, edx
    xrstor64 [rsp + 64]
    cmp byte ptr [rbp + 96], 0
    je .Lrestore
    // A signal that has come meanwhile ends the wait with EINTR, if it would have. Otherwise it could wait for good.
    lea rdi, [rsp + 16]
    mov esi, 8
    mov eax, {sys_rt_sigpending}
    syscall
    mov rbx, [rsp]
    not rbx
    and rbx, [rdi]
.Lnext_signal:
    bsf rdi, rbx
    jz .Lwait_again
    btr rbx, rdi
    inc edi
    xor esi, esi
    lea rdx, [rsp + 16]
    mov r10d, 8
    mov eax, {sys_rt_sigaction}
    syscall
    cmp qword ptr [rdx], {sig_ign}
    jbe .Lnext_signal
    mov rax, [rdx + 8]
    bts rax, 63
    test rax, [rbp + 112]
    jnz .Lnext_signal
    mov qword ptr [rbp + 80], -{eintr}
    jmp .Lrestore
.Lwait_again:
    sub qword ptr [rbp + 120], 2
.Lrestore:
    mov edi, {sig_setmask}
    mov rsi, rsp
    call .Lchange_mask
    mov rsp, rbp
    pop rbp
    pop rbx
    pop r11
    pop r10
    pop r9
    pop r8
    pop rdi
    pop rsi
    pop rdx
    pop rcx
    pop rax
    popfq
    lea rsp, [rsp + 24]
    ret 128

.Lchange_mask:
    mov r10d, 8
    mov eax, {sys_rt_sigprocmask}
    syscall
    ret

// The new thread. It makes two files in memory, named after the token: the spool in ebx, and one for the
// recorder in ebp. `attach` fills the second, and then writes its request into the first.
.Lthread:
    push rbx
    push rbp
    push r12
    sub rsp, 64
    mov r12, rdi
    mov rdi, fs:[16]
    call [rip + .Lpthread_detach]
    lea rdx, [rip + .Lspool]
    call .Lmake_file
    mov ebx, eax
    lea rdx, [rip + .Lrecorder]
    call .Lmake_file
    mov ebp, eax
    mov r12d, {looks}
.Lwait:
    xor edi, edi
    xor esi, esi
    mov edx, {pause_ms}
    mov eax, {sys_poll}
    syscall
    mov edi, ebx
    xor esi, esi
    mov edx, {seek_end}
    mov eax, {sys_lseek}
    syscall
    test rax, rax
    jg .Lload
    dec r12d
    jnz .Lwait
    jmp .Lgive_up
.Lload:
    // An earlier `attach` may have loaded it.
    lea rdi, [rip + .Lsoname]
    mov esi, {rtld_if_loaded}
    call [rip + .Ldlopen]
    test rax, rax
    jnz .Lenter
    // The loader knows a library by its path, so this is one that the program will not use for another.
    mov eax, {sys_gettid}
    syscall
    mov rdi, rsp
    lea rsi, [rip + .Lpath]
    mov edx, eax
    mov ecx, ebp
    xor eax, eax
    call [rip + .Lsprintf]
    mov rdi, rsp
    mov esi, {rtld_for_good}
    call [rip + .Ldlopen]
    test rax, rax
    jz .Lfail
.Lenter:
    mov rdi, rax
    lea rsi, [rip + .Lentry]
    call [rip + .Ldlsym]
    test rax, rax
    jz .Lfail
    mov r12, rax
    mov edi, ebp
    call .Lclose
    mov edi, ebx
    call r12
    jmp .Lend
.Lfail:
    call [rip + .Ldlerror]
    mov edi, ebx
    lea rsi, [rip + .Lfailure]
    mov rdx, rax
    xor eax, eax
    call [rip + .Ldprintf]
.Lgive_up:
    mov edi, ebp
    call .Lclose
    mov edi, ebx
    call .Lclose
.Lend:
    add rsp, 64
    pop r12
    pop rbp
    pop rbx
    ret

// Its descriptor is 3 or above, so that a program that has closed its stdio cannot print into it.
.Lmake_file:
    push rbx
    lea rdi, [rsp + 16]
    lea rsi, [rip + .Lname]
    mov rcx, r12
    xor eax, eax
    call [rip + .Lsprintf]
    lea rdi, [rsp + 16]
    mov esi, {mfd_cloexec}
    mov eax, {sys_memfd_create}
    syscall
    mov edi, eax
    mov esi, {f_dupfd_cloexec}
    mov edx, 3
    mov eax, {sys_fcntl}
    syscall
    mov ebx, eax
    call .Lclose
    mov eax, ebx
    pop rbx
    ret

.Lclose:
    mov eax, {sys_close}
    syscall
    ret

.Lname: .asciz "vramtrace-%s-%lx"
.Lspool: .asciz "spool"
.Lrecorder: .asciz "recorder"
.Lsoname: .asciz "libvramtrace_recorder.so.1"
.Lpath: .asciz "/proc/self/task/%d/fd/%d"
.Lentry: .asciz "vramtrace_attach_v1"
.Lfailure: .asciz "!%s"
.Ldefault_mxcsr: .long 0x1f80
.balign 8
.Lblocked: .quad {blocked}
.Lerrno_location: .quad 0
.Lpthread_create: .quad 0
.Lpthread_detach: .quad 0
.Ldlopen: .quad 0
.Ldlsym: .quad 0
.Ldlerror: .quad 0
.Lsprintf: .quad 0
.Ldprintf: .quad 0
vramtrace_loader_end:
.popsection
