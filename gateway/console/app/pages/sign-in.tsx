import type { JSX } from 'preact';
import { Field, Form } from '../parts/forms.js';
import { Brand } from '../parts/icons.js';
import type { Login } from '../session.js';

interface Props {
  /** Why the last session ended, if the user did not end it. */
  problem: unknown;
  signIn(login: Login, signal: AbortSignal): Promise<unknown>;
}

export function SignIn({ problem, signIn }: Props): JSX.Element {
  return (
    <main class="sign-in">
      <Brand />
      <section class="card">
        <h1>Sign in</h1>
        <Form submit="Sign in" problem={problem} run={({ key }, { signal }) => signIn({ key }, signal)}>
          <Field
            label="Key"
            name="key"
            secret
            focused
            required
            hint="The admin key is in admin.key, in the gateway's data folder. A tenant's key works too. It is kept in this tab only."
          />
        </Form>
      </section>
    </main>
  );
}
