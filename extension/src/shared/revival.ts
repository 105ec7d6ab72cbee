/**
 * If a widget's module takes over two seconds to load, as on a busy page, anywidget still renders
 * it but drops every message from the kernel from then on.
 */

type Handler = (message: object) => Promise<void>;

interface WholeModel {
  _handle_comm_msg: Handler;
  comm: { on_msg(handler: Handler): void };
}

/** Lets the messages of the model `id` through again, and then has it `askAgain`. */
export async function reviveIfDeaf(
  model: { widget_manager: unknown },
  id: string,
  askAgain: () => void,
): Promise<void> {
  try {
    const manager = model.widget_manager as { get_model(id: string): Promise<WholeModel> };
    const whole = await manager.get_model(id);
    const nothing = { content: { data: { method: "none" } } };
    await whole._handle_comm_msg(nothing).catch(() => {
      const plain = Object.getPrototypeOf(Object.getPrototypeOf(whole)) as WholeModel;
      whole.comm.on_msg(plain._handle_comm_msg.bind(whole));
      askAgain();
    });
  } catch {
    // This front end has other models, or no kernel.
  }
}
