"""Metal, Vulkan, DX12 and GL, through wgpu."""
